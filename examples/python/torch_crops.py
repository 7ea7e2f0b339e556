"""Trains a small denoiser on random crops of a 3-D ZFP dataset, of which only the crops' blocks are decoded.

With a GPU, each crop is decoded there, straight into its batch. Without one, a DataLoader's workers decode them.
"""

import argparse
import functools
import os
from collections.abc import Iterator

import h5py
import torch
from torch.utils.data import DataLoader, Dataset

import h5zfp


class Crops(Dataset[torch.Tensor]):
    """`count` cubes with `size` cells along each edge."""

    def __init__(self, path: str, name: str, size: int, count: int) -> None:
        self.path, self.name, self.size = path, name, size
        with h5py.File(path) as file:
            shape = file[name].shape
        if len(shape) != 3 or min(shape) < size:
            raise ValueError(f"{name} has shape {shape}, which holds no cube of size {size}")
        self.corners = torch.stack([torch.randint(length - size + 1, (count,)) for length in shape], 1).tolist()

    @functools.cached_property
    def dataset(self) -> h5py.Dataset:
        """Opened at first use, so that each worker has its own."""
        return h5py.File(self.path)[self.name]

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.read(index, torch.empty((self.size,) * 3))

    def read(self, index: int, out: torch.Tensor) -> torch.Tensor:
        box = tuple(slice(start, start + self.size) for start in self.corners[index])
        return h5zfp.read(self.dataset, box, dtype=out.dtype, out=out)


def batches_on_gpu(crops: Crops, batch_size: int) -> Iterator[torch.Tensor]:
    for indices in torch.arange(len(crops)).split(batch_size):
        batch = torch.empty((len(indices), *(crops.size,) * 3), device="cuda")
        for index, out in zip(indices.tolist(), batch, strict=True):
            crops.read(index, out)
        yield batch


def start_worker(_: int) -> None:
    """Left alone, each worker would use every core, and the GPU too."""
    os.environ.update(H5ZFP_THREADS="1", H5ZFP_BACKEND="cpu")


def batches_on_cpu(crops: Crops, batch_size: int) -> Iterator[torch.Tensor]:
    return iter(DataLoader(crops, batch_size, num_workers=2, worker_init_fn=start_worker))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("dataset")
    parser.add_argument("--size", type=int, default=32, help="of a crop's edge")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()

    torch.manual_seed(0)
    crops = Crops(options.file, options.dataset, options.size, options.steps * options.batch_size)
    device, batches = ("cuda", batches_on_gpu) if torch.cuda.is_available() else ("cpu", batches_on_cpu)
    model = torch.nn.Conv3d(1, 1, 3, padding=1, device=device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step, batch in enumerate(batches(crops, options.batch_size)):
        clean = ((batch - batch.mean()) / batch.std()).unsqueeze(1)
        loss = torch.nn.functional.mse_loss(model(clean + 0.3 * torch.randn_like(clean)), clean)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} on {batch.device.type}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
