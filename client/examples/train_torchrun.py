"""Data-parallel training in which each rank uses its own GPU's daemon.

qencd --device 0 & qencd --device 1 &
torchrun --standalone --nproc-per-node 2 train_torchrun.py
"""

import os
from pathlib import Path

import torch
import torch.distributed as dist

import qenc

DIGITS = Path(__file__).with_name("digits.csv")


def main() -> None:
    local_rank = int(os.environ["LOCAL_RANK"])
    gpus = torch.cuda.is_available()
    if gpus:
        torch.cuda.set_device(local_rank)
    dist.init_process_group("nccl" if gpus else "gloo")

    client = qenc.connect(device=local_rank)
    # The loader takes its rank and the world's size from the process group.
    loader = qenc.Loader(
        DIGITS, "amplitude", labels="label", shuffle=True, client=client, dtype="float32"
    )
    layer = torch.nn.Linear(64, 10, device="cuda" if gpus else "cpu")
    model = torch.nn.parallel.DistributedDataParallel(layer)
    optimiser = torch.optim.SGD(model.parameters(), lr=5, momentum=0.9)

    for epoch in range(5):
        loader.set_epoch(epoch)
        rows = right = 0
        for states, labels in loader:
            logits = model(states)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimiser.step()
            rows += len(labels)
            right += (logits.argmax(dim=1) == labels).sum()

    report = f"rank {loader.rank}: {rows} rows, accuracy {right / rows:.3f}, through {client.url}\n"
    print(report, end="", flush=True)  # one write, so that the ranks' lines do not mix
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
