"""Numbers one split's labels as those of another were found to be numbered."""

import numpy as np

from detect_jax.data.dataset import Labels, class_key


def labelled_alike(
    test: Labels | None, known: Labels | None, numbers: np.ndarray
) -> np.ndarray | None:
    """Test labels in the order found on `known`, whose images have the predictions `numbers`.

    Test images may be chosen to defeat the shortcut, so the model's answers tell nothing there.
    """
    if test is None or known is None or test.are_attributes != known.are_attributes:
        return None
    if known.are_attributes:
        columns = np.flatnonzero((known.values == numbers[:, None]).all(axis=0))
        is_clear = len(columns) == 1 and test.names == known.names
        return test.values[:, columns[0]].astype(int) if is_clear else None
    _, first = np.unique(known.values, return_index=True)
    number_of = {known.names[known.values[row]]: numbers[row] for row in first}
    number_of = {class_key(name): number for name, number in number_of.items()} | number_of
    order = np.array(
        [number_of.get(name, number_of.get(class_key(name), -1)) for name in test.names]
    )
    return None if (order[test.values] < 0).any() else order[test.values]
