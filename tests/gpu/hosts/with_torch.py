"""PyTorch programs."""

import torch
from scenario import leak, run_scenario

MiB = 1 << 20


def train():
    torch.manual_seed(1)
    layers = [torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1)]
    model = torch.nn.Sequential(*layers).cuda()
    inputs = torch.randn(512, 256).cuda()
    losses = []
    for _ in range(20):
        model.zero_grad()
        loss = (model(inputs) - inputs[:, :1]).square().mean()
        loss.backward()
        for parameter in model.parameters():
            parameter.data -= 0.005 * parameter.grad
        losses.append(loss.item())
    assert losses[-1] < losses[0], losses
    print(*(f"{loss:.5f}" for loss in losses))


def train_and_leak():
    train()
    leak(torch.empty(1000003, dtype=torch.uint8, device="cuda"))  # @forgotten


def reserve():
    """Uses no library, so that every allocation is one of PyTorch's segments."""
    sizes = (1000, 700000, 3 * MiB, 50 * MiB + 1, 300 * MiB)
    tensors = [torch.empty(size, dtype=torch.uint8, device="cuda") for size in sizes]
    del tensors[-1]
    torch.cuda.empty_cache()
    print(torch.cuda.max_memory_reserved(), torch.cuda.memory_reserved())


def check_and_negate(connection):
    tensors = connection.recv()
    seen = [(tensor.min().item(), tensor.max().item()) for tensor in tensors]
    while tensors:
        tensors.pop().neg_()
    torch.cuda.synchronize()
    connection.send(seen)


def share():
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=check_and_negate, args=(theirs,))
    child.start()
    theirs.close()
    counts = {1: 1000, 2: 1000, 3: 3 * MiB, 4: 3 * MiB, 5: 8 * MiB}
    tensors = [torch.full((count,), value * 1.0, device="cuda") for value, count in counts.items()]
    ours.send(tensors)
    seen = ours.recv()
    child.join()
    assert child.exitcode == 0, child.exitcode
    assert seen == [(value, value) for value in counts], seen
    seen = [(tensor.min().item(), tensor.max().item()) for tensor in tensors]
    assert seen == [(-value, -value) for value in counts], seen


if __name__ == "__main__":
    run_scenario(train, train_and_leak, reserve, share)
