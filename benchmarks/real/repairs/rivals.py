"""JTT, AFR and DFR by their authors' protocols, which all use held-out photos with true groups."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn

from benchmarks.real.building import logits_of, read_set, seed_of
from benchmarks.real.networks import NETWORKS
from benchmarks.real.repairs.unseen import Figures, Unseen
from detect_jax.repair.groups import evened

_UPWEIGHTS = (6, 20, 50)
_GAMMAS, _PULLS, _AFR_STEPS = (1, 2, 4, 8, 12, 20), (0, 0.1, 0.3), 500
_STRENGTHS, _SUBSETS = (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01), 20


class Retraining:
    """A trial's network, from its pretrained weights, as the model under test was trained."""

    def __init__(self, kind: str, folder: Path, unseen: Unseen) -> None:
        images, table = read_set(folder, "biased")
        self._labels, self._unseen = table["label"].to_numpy().copy(), unseen
        self._seed = seed_of(folder.name)
        self._fresh = lambda: NETWORKS[kind](self._labels.max() + 1, self._seed)
        self._features, self._tested = map(self._fresh().features, (images, unseen.images))

    def jtt(self) -> Figures:
        """Liu et al., 2021. The errors after a quarter of the epochs are drawn more often.

        The factor and the epoch to stop at are tuned.
        """
        first, rows = self._fresh(), evened(self._labels)
        epochs = first.epochs_on(self._features[rows], self._labels[rows])
        list(itertools.islice(epochs, first.epochs // 4))
        is_wrong, answers = (first.predict(self._features) != self._labels)[rows], []
        for factor in _UPWEIGHTS:
            edges = np.cumsum(np.where(is_wrong, factor, 1))
            drawn = rows[np.searchsorted(edges, np.linspace(1, edges[-1], len(rows)))]
            second = self._fresh()
            epochs = second.epochs_on(self._features[drawn], self._labels[drawn])
            answers += [second.predict(self._tested) for _ in epochs]
        return self._unseen.tuned(answers)

    def afr(self) -> Figures:
        """Qiu et al., 2023. The head is refitted on a fifth of the photos that training left out.

        They weigh more the less sure the model is. The weights' sharpness, the pull towards the old
        head and the step to stop at are tuned.
        """
        order = np.random.default_rng(self._seed).permutation(len(self._labels))
        held, rest = np.split(order, [len(order) // 5])
        network, rows = self._fresh(), rest[evened(self._labels[rest])]
        network.fit(self._features[rows], self._labels[rows])
        tuned = network.tuned.eval()
        *layers, head = tuned if isinstance(tuned, nn.Sequential) else [tuned]
        body = nn.Sequential(*layers)
        with torch.no_grad():
            inputs, tested = (body(x.float()) for x in (self._features[held], self._tested))
            labels = torch.from_numpy(self._labels[held])
            sureness = head(inputs).softmax(1)[np.arange(len(held)), labels]
        start = [each.detach() for each in head.parameters()]
        answers = []
        for gamma, pull in itertools.product(_GAMMAS, _PULLS):
            weights = torch.exp(-gamma * sureness) / torch.bincount(labels)[labels]
            own = [each.clone().requires_grad_() for each in start]
            optimiser = torch.optim.SGD(own, 0.01)
            for step in range(_AFR_STEPS):
                logits = nn.functional.linear(inputs, *own)
                losses = nn.functional.cross_entropy(logits, labels, reduction="none")
                drift = sum((x - y).square().sum() for x, y in zip(own, start, strict=True))
                (losses @ weights / weights.sum() + pull * drift).backward()
                nn.utils.clip_grad_norm_(own, 1.0)
                optimiser.step()
                optimiser.zero_grad()
                if step % 10 == 9:
                    answers.append(nn.functional.linear(tested, *own).argmax(1).numpy())
        return self._unseen.tuned(answers)


def dfr(model: Path, unseen: Unseen) -> Figures:
    """Kirichenko et al., 2023. A sparse head is fitted to held-out subsets with equal true groups.

    Its strength is tuned on halves of those photos. Each fold is answered by the other's head.
    """
    graph = onnx.load(model)
    head = next(node for node in reversed(graph.graph.node) if node.op_type == "Gemm")
    graph.graph.output.append(onnx.helper.make_empty_tensor_value_info(head.input[0]))
    features = logits_of(graph.SerializeToString(), unseen.images, 1).astype(float)
    random, answers = np.random.default_rng(0), np.zeros_like(unseen.labels)

    def fitted(rows: np.ndarray, strength: float, subsets: int) -> np.ndarray:
        inputs = StandardScaler().fit(features[rows]).transform(features)
        groups = [
            np.flatnonzero(rows & (unseen.groups == x)) for x in np.unique(unseen.groups[rows])
        ]
        fewest, margins = min(map(len, groups)), np.zeros(len(inputs))
        for _ in range(subsets):
            some = np.concatenate([random.choice(x, fewest, replace=False) for x in groups])
            fit = LogisticRegression(C=strength, l1_ratio=1.0, solver="liblinear", random_state=0)
            margins += fit.fit(inputs[some], unseen.labels[some]).decision_function(inputs)
        return (margins > 0).astype(int)

    for fold in unseen.folds:
        half = random.random(len(fold)) < 0.5
        worst = [unseen.worst_group(fitted(~fold & half, x, 3), ~fold & ~half) for x in _STRENGTHS]
        answers[fold] = fitted(~fold, _STRENGTHS[np.argmax(worst)], _SUBSETS)[fold]
    return unseen.figures(answers)
