"""Trains a small denoiser on random crops of a 3-D ZFP dataset, of which only the crops' blocks are decoded.

The compressed chunks stay in the GPU's memory, or the host's if there is no GPU. A second thread decodes the next batch
while the model trains on this one.
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import h5py
import torch

import h5zfp


def random_starts(shape: tuple[int, ...], size: int, count: int) -> torch.Tensor:
    if len(shape) != 3 or min(shape) < size:
        raise ValueError(f"a dataset of shape {shape} holds no cube of size {size}")
    return torch.stack([torch.randint(length - size + 1, (count,)) for length in shape], 1)


def batches(reader: h5zfp.Reader, starts: torch.Tensor, size: int, batch_size: int) -> Iterator[torch.Tensor]:
    device = torch.device(reader.keep)
    # A read waits for the work on its thread's current stream, so the loader gets one of its own.
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def load(own_starts: torch.Tensor) -> torch.Tensor:
        with torch.cuda.stream(stream):
            batch = torch.empty((len(own_starts), size, size, size), device=device)
            return reader.crops(own_starts, (size,) * 3, dtype=batch.dtype, out=batch)

    first, *rest = starts.split(batch_size)
    with ThreadPoolExecutor(1) as loader:
        loading = loader.submit(load, first)
        for next_starts in [*rest, None]:
            batch = loading.result()
            if next_starts is not None:
                loading = loader.submit(load, next_starts)
            if stream:
                # PyTorch must not give its memory to the loader again until the training step has used it.
                batch.record_stream(torch.cuda.current_stream(device))
            yield batch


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
    for step, batch in enumerate(batches(reader, starts, options.size, options.batch_size)):
        clean = ((batch - batch.mean()) / batch.std()).unsqueeze(1)
        loss = torch.nn.functional.mse_loss(model(clean + 0.3 * torch.randn_like(clean)), clean)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} on {batch.device.type}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
