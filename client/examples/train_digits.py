"""Trains a small classifier on amplitude-encoded digits: python train_digits.py

The model is a learned complex map followed by a measurement, with two outcomes for each digit.
"""

from pathlib import Path
from typing import Any

import torch

import qenc

DIGITS = Path(__file__).with_name("digits.csv")
TRAINING_ROWS = 1400


def logits(weights: Any, states: Any) -> Any:
    return (states @ weights).abs().square().reshape(-1, 10, 2).sum(dim=2)


def main() -> None:
    pixels = qenc.read(DIGITS, exclude="label")
    digits = qenc.read(DIGITS, columns="label", dtype="int64")[:, 0]
    seen, unseen = slice(TRAINING_ROWS), slice(TRAINING_ROWS, None)
    training = qenc.Loader(pixels[seen], "amplitude", labels=digits[seen], shuffle=True)
    held_out = qenc.Loader(pixels[unseen], "amplitude", labels=digits[unseen])

    torch.manual_seed(0)
    device = next(iter(held_out))[0].device
    weights = torch.randn(64, 20, dtype=torch.complex64, device=device, requires_grad=True)
    optimiser = torch.optim.Adam([weights], lr=0.1)
    for epoch in range(10):
        training.set_epoch(epoch)
        for states, labels in training:
            loss = torch.nn.functional.cross_entropy(logits(weights, states), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")

    right = sum((logits(weights, s).argmax(dim=1) == labels).sum() for s, labels in held_out)
    print(f"accuracy {right / len(digits[unseen]):.3f} on {device}, through {training.client.url}")


if __name__ == "__main__":
    main()
