"""The PyTorch contenders."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from benchmarks.torch_networks import State, TorchGenerator, TorchResNet
from benchmarks.workloads import Workload
from detect_jax.core.batches import slices
from detect_jax.data import png
from detect_jax.spaces.edits import Edits


class OneImage:
    """Eager PyTorch, one whole image per probe, as the DETECT authors do it."""

    batched = False

    def __init__(self, workload: Workload, batch: int = 1) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.batch = batch
        # On a GPU, convolutions keep PyTorch's default of TF32.
        torch.backends.cudnn.benchmark = True
        options = (self.device, self.batched)
        self.generator = TorchGenerator(workload.generator, workload.generator_weights(), *options)
        self.model = TorchResNet(workload.model, workload.model_weights(), *options)

    @torch.inference_mode()
    def evaluate(self, styles: np.ndarray, edits: Edits, exact: bool = False) -> np.ndarray:
        return np.concatenate(
            [self.model(self.generator(row[None])).cpu() for row in self._edited(styles, edits)]
        )

    def gradient(self, styles: np.ndarray) -> np.ndarray:
        gradients = []
        for rows in slices(len(styles), self.batch):
            batch = torch.tensor(styles[rows], device=self.device, requires_grad=True)
            self.model(self.generator(batch))[:, 0].sum().backward()
            assert batch.grad is not None
            gradients.append(batch.grad.cpu())
        return np.concatenate(gradients)

    def finish_cases(self, styles: np.ndarray, edits: Edits) -> None:
        """Nothing: the authors keep the image of their last query, and check it no further."""

    def peak_device_bytes(self) -> int | None:
        return torch.cuda.max_memory_allocated() if self.device == "cuda" else None

    def _edited(self, styles: np.ndarray, edits: Edits) -> Tensor:
        edited = styles[edits.seed]
        edited[np.arange(len(edited)), edits.channel] += edits.delta
        return torch.tensor(edited, device=self.device)


class Batched(OneImage):
    """Batched and channels-last. It caches the layers before an edit, and skips the
    convolutions after a toRGB edit. Its boundary search is ours, with the same checks."""

    batched = True
    _cached: tuple[bytes, list[State]] = (b"", [])

    @torch.inference_mode()
    def evaluate(self, styles: np.ndarray, edits: Edits, exact: bool = False) -> np.ndarray:
        outputs = torch.empty((len(edits.seed), self.model.spec.outputs), device=self.device)
        for rows, images in self._render(styles, edits):
            outputs[rows] = self.model(
                ((images + 1) * 127.5).round() / 127.5 - 1 if exact else images
            ).float()
        return outputs.cpu().numpy()

    @torch.inference_mode()
    def finish_cases(self, styles: np.ndarray, edits: Edits) -> None:
        for _, images in self._render(styles, edits):
            saved = png.as_saved(((images + 1) / 2).permute(0, 2, 3, 1).cpu().numpy())
            png.encode_all(saved)
            self.model(torch.tensor(saved, device=self.device).permute(0, 3, 1, 2) * 2 - 1).cpu()

    def _render(self, styles: np.ndarray, edits: Edits) -> Iterator[tuple[np.ndarray, Tensor]]:
        edited = self._edited(styles, edits)
        layer = self.generator.spec.space.locate(edits.channel)[0]
        for seed in np.unique(edits.seed):
            states = self._states(styles[seed])
            for first in np.unique(layer[edits.seed == seed]):
                rows = np.flatnonzero((edits.seed == seed) & (layer == first))
                for part in slices(len(rows), self.batch):
                    yield rows[part], self._resume(edited[rows[part]], states, first)

    def _states(self, style: np.ndarray) -> list[State]:
        """The unedited state before each layer, and after the last."""
        if self._cached[0] != style.tobytes():
            spec, states = self.generator.spec, [self.generator.start()]
            row = torch.tensor(style[None], device=self.device)
            for layer, part in zip(spec.layers, spec.space.slices, strict=True):
                states.append(self.generator.step(layer, row[:, part], states[-1]))
            self._cached = (style.tobytes(), states)
        return self._cached[1]

    def _resume(self, styles: Tensor, states: list[State], first: int) -> Tensor:
        spec = self.generator.spec
        remaining = list(zip(spec.layers, spec.space.slices, strict=True))[first:]
        on_rgb, state = remaining[0][0].role == "torgb", states[first]
        for layer, part in remaining[: 1 if on_rgb else None]:
            state = self.generator.step(layer, styles[:, part], state)
        image, unedited, final = state.image, states[first + 1].image, states[-1].image
        assert image is not None and final is not None
        if not on_rgb:
            return image
        assert unedited is not None
        change = image - unedited
        while change.shape[2] < final.shape[2]:
            change = self.generator.upsample(change)
        return final + change


class BatchedInBfloat16(Batched):
    """Under autocast. It rounds whole images, and so loses a small step."""

    def evaluate(self, styles: np.ndarray, edits: Edits, exact: bool = False) -> np.ndarray:
        with torch.autocast(self.device, torch.bfloat16):
            return super().evaluate(styles, edits, exact)
