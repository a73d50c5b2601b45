"""Training loops with PyTorch's cache on. Each prints PyTorch's own figure for its peak."""

import torch
from scenario import leak, run_scenario


def train(keeps, wrap=lambda model: model):
    torch.manual_seed(1)
    layers = [torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 256)]
    model = wrap(torch.nn.Sequential(*layers).cuda())
    optimizer = torch.optim.AdamW(model.parameters())
    inputs = torch.randn(1024, 256, device="cuda")
    history = []
    for _ in range(100):
        outputs = model(inputs)
        (outputs - inputs).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        result = outputs.detach().clone()  # @kept: 1 MiB
        if keeps:
            history.append(result)
    leak(history)
    print(torch.cuda.max_memory_allocated())


def steady():
    train(keeps=False)


def growing():
    train(keeps=True)


def growing_compiled():
    train(keeps=True, wrap=lambda model: torch.compile(model, backend="aot_eager"))


if __name__ == "__main__":
    run_scenario(steady, growing, growing_compiled)
