import torch

from wyoming_vibevoice.model.kernels import Product


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape) + seed))


def linear(kernels, weight, bias=None, **options):
    return kernels.linear(Product("test", tuple(weight.shape), lambda: weight, bias, **options))
