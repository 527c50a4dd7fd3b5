"""The original PyTorch networks as oracles, and comparisons of our ports with them."""

import jax
import numpy as np

from detect_jax.systems.system import device_part
from tests.toys import assert_close


def well_scaled(torch, module, size, seed=0):
    """Random weights, with batch statistics that fit them, so that every layer matters."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for name, value in module.named_parameters():
            if ".dfl." in name:
                continue
            if value.ndim > 1 and "pos" not in name and "token" not in name:
                value.normal_(0, value[0].numel() ** -0.5)
            else:
                value.normal_(1 if name.endswith("weight") else 0, 0.2)
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        # Flat colours as well as noise, or a pooled layer's variance would be nearly zero.
        module.train()(torch.rand(8, 3, size, size) * 0.5 + torch.rand(8, 3, 1, 1) * 0.5)
    return module.eval()


def assert_same_function(torch, system, module, images, call=None):
    """Outputs and input gradients, to 1e-3 of the largest. `call` takes NCHW in [0, 1].

    Gradients are compared in float64. In float32 a rounding flips a few ReLUs, and PyTorch's
    gradient of ResNet-50 then differs from its own exact one by several percent.
    """
    call, part = call or module, device_part(system)
    x = torch.tensor(images.transpose(0, 3, 1, 2))
    outputs, expected = jax.jit(type(part).__call__)(part, images), call(x).detach().numpy()
    assert_close(outputs, expected, 1e-3)

    cotangent = np.random.default_rng(0).standard_normal(expected.shape)
    module.double()
    call(x := x.double().requires_grad_()).backward(torch.tensor(cotangent))
    with jax.enable_x64():
        exact = jax.tree.map(lambda array: np.asarray(array, float), (images, part))
        slope = jax.jit(jax.grad(lambda x, p: (p.model(p.preprocess(x)) * cotangent).sum()))(*exact)
    assert_close(slope, x.grad.numpy().transpose(0, 2, 3, 1), 1e-3)
    return np.asarray(outputs), expected
