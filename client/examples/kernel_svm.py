"""Classifies handwritten digits with a support vector machine on a quantum kernel.

python client/examples/kernel_svm.py [--picture kernel.png]
"""

import argparse
import string
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from qenc.sklearn import FidelityKernel

QUBITS = 10


def draw(matrix: NDArray[Any], labels: NDArray[Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues"), label="fidelity")
    middles = [np.flatnonzero(labels == digit).mean() for digit in range(10)]
    axes.set_xticks(middles, list(string.digits))
    axes.set_yticks(middles, list(string.digits))
    axes.set(xlabel="digit", ylabel="digit", title=f"qiskit-zz on {QUBITS} qubits")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, help="draw the training set's kernel matrix")
    picture = parser.parse_args().picture

    table = np.loadtxt(Path(__file__).with_name("digits.csv"), delimiter=",", skiprows=1)
    x_train, x_test, y_train, y_test = train_test_split(table[:, :-1], table[:, -1], random_state=0)

    # The map entangles by (pi - a)(pi - b). Over a wide range of angles, all states would be
    # nearly orthogonal and the SVM could only memorise.
    scaler = MinMaxScaler((np.pi - 0.4, np.pi + 0.4))
    kernel = FidelityKernel("qiskit-zz", reps=1)
    model = make_pipeline(PCA(QUBITS, random_state=0), scaler, SVC(kernel=kernel, C=10))
    model.fit(x_train, y_train)
    print(f"accuracy on {len(x_test)} held-out digits: {model.score(x_test, y_test):.3f}")

    if picture:
        by_digit = np.argsort(y_train, kind="stable")
        angles = model[:-1].transform(x_train[by_digit])
        draw(kernel(angles, angles), y_train[by_digit], picture)


if __name__ == "__main__":
    main()
