"""Training loops with PyTorch's cache on. Each prints PyTorch's own figure for its peak."""

import torch
from scenario import leak, run_scenario


def train(kept_steps, wrap=lambda model: model):
    torch.manual_seed(1)
    layers = [torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 256)]
    model = wrap(torch.nn.Sequential(*layers).cuda())
    optimizer = torch.optim.AdamW(model.parameters())
    inputs = torch.randn(1024, 256, device="cuda")
    history = []
    for step in range(100):
        outputs = model(inputs)
        (outputs - inputs).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        result = outputs.detach().clone()  # @kept: 1 MiB
        if step < kept_steps:
            history.append(result)
    leak(history)
    print(torch.cuda.max_memory_allocated())


def steady():
    train(0)


def growing():
    train(100)


def growing_compiled():
    train(100, lambda model: torch.compile(model, backend="aot_eager"))


if __name__ == "__main__":
    run_scenario(steady, growing, growing_compiled)
