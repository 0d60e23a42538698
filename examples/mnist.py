"""Train a degree-4 polynomial SVM on all 60,000 MNIST digits, and score it on the 10,000 others.

    foldwise serve &
    python examples/mnist.py mnist.npz

The file holds x_train, y_train, x_test and y_test, as Keras distributes them; the digits are by
LeCun, Cortes and Burges. The classic result for this model is a test error of 1.1%.
"""

import argparse
import time

import numpy as np
import pyarrow as pa
from scipy import ndimage

import foldwise

MODEL = {"type": "svm", "kernel": "poly", "degree": 4, "gamma": 1, "coef0": 0, "C": 10}


def upright(image):
    """Centre the ink, and shear it so that it leans neither way."""
    ink, places = image.ravel() / image.sum(), np.indices(image.shape).reshape(2, -1)
    centre = places @ ink
    down, across = places - centre[:, None]
    shear = np.array([[1, 0], [(down * across) @ ink / (down**2 @ ink), 1]])
    middle = (np.array(image.shape) - 1) / 2
    return ndimage.affine_transform(image, shear, centre - shear @ middle, order=1)


def digits(images):
    """Return each image upright, as a row of length 1."""
    rows = np.array([upright(image.astype(np.float32)).ravel() for image in images])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def table(images, labels):
    pixels = {f"pixel{j}": values for j, values in enumerate(digits(images).T)}
    return pa.table(pixels | {"digit": labels})


def main(client, path):
    with np.load(path) as file:
        train = client.upload(table(file["x_train"], file["y_train"]))
        test = client.upload(table(file["x_test"], file["y_test"]))
    started = time.monotonic()
    model = client.train(
        name="mnist",
        dataset=train,
        target="digit",
        model=MODEL,
        preprocessing={"scale": "none"},
        cv={"method": "none"},
        test={"dataset": test["id"]},
    )
    print(f"Trained and tested in {time.monotonic() - started:.0f} s")
    print(f"Support vectors: {model['support_vectors']:,}")
    print(f"Test error: {client.report(model)['test']['error_rate']:.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="where mnist.npz is")
    parser.add_argument("--url", help="the service, if it is not on this machine's port 8000")
    arguments = parser.parse_args()
    with foldwise.Client(arguments.url) as client:
        main(client, arguments.path)
