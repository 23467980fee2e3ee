"""Trains the same small model again and again until the input ends, and checks that it always ends alike."""

import sys
import threading

import torch


def train() -> float:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)).cuda()
    optimizer, inputs = torch.optim.SGD(model.parameters(), 0.01), torch.randn(32, 64).cuda()
    for _ in range(20):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    return float(model(inputs).sum().item())


first = train()
print("ready", flush=True)
reader = threading.Thread(target=sys.stdin.read, daemon=True)
reader.start()
while reader.is_alive():
    assert train() == first
print("all right")
