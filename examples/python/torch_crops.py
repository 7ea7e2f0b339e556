"""Trains a small denoiser on random crops of a 3-D ZFP dataset, of which only the crops' blocks are decoded.

The compressed chunks stay in the GPU's memory, or the host's if there is no GPU. On a GPU, each batch is
queued behind the training step before it, and the host waits for neither.
"""

import argparse
from collections.abc import Iterator

import h5py
import torch

import h5zfp


def random_starts(shape: tuple[int, ...], size: int, count: int) -> torch.Tensor:
    if len(shape) != 3 or min(shape) < size:
        raise ValueError(f"a dataset of shape {shape} holds no cube of size {size}")
    return torch.stack([torch.randint(length - size + 1, (count,)) for length in shape], 1)


def batches(reader: h5zfp.Reader, starts: torch.Tensor, size: int, batch_size: int) -> Iterator[torch.Tensor]:
    for own_starts in starts.split(batch_size):
        batch = torch.empty((len(own_starts), size, size, size), device=reader.keep)
        yield reader.crops(own_starts, (size,) * 3, dtype=batch.dtype, out=batch, wait=not batch.is_cuda)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("dataset")
    parser.add_argument("--size", type=int, default=32, help="of a crop's edge")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with h5py.File(options.file) as file:
        reader = h5zfp.Reader(file[options.dataset], keep=device)
    starts = random_starts(reader.shape, options.size, options.steps * options.batch_size)
    model = torch.nn.Conv3d(1, 1, 3, padding=1, device=device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    losses = []
    for batch in batches(reader, starts, options.size, options.batch_size):
        clean = ((batch - batch.mean()) / batch.std()).unsqueeze(1)
        loss = torch.nn.functional.mse_loss(model(clean + 0.3 * torch.randn_like(clean)), clean)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    # Looking at a loss waits for the GPU.
    for step, loss in enumerate(losses):
        print(f"step {step} on {loss.device.type}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
