"""Trains a small convolutional network on scikit-learn's handwritten digits.

    python digits.py [CHECKPOINT]

It uses only Paddle's API: with `keel` replaced by `paddle` in the imports, it runs there.
"""

import sys
from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_digits  # type: ignore[import-untyped]

import keel as paddle
import keel.nn.functional as F

EPOCHS = 20
BATCH = 32
LEARNING_RATE = 0.03
MOMENTUM = 0.9

Weights = dict[str, paddle.Tensor]
Examples = tuple[paddle.Tensor, paddle.Tensor]


def load_examples() -> tuple[Examples, Examples]:
    """Images and labels: four fifths to train on, and a fifth held out."""
    pixels, digits = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(digits))
    images = paddle.to_tensor(pixels[order] / 16, "float32").reshape([-1, 1, 8, 8])
    labels = paddle.to_tensor(digits[order], "int64")
    cut = len(digits) * 4 // 5
    return (images[:cut], labels[:cut]), (images[cut:], labels[cut:])


def initial_weights() -> Weights:
    """NumPy draws them, so that they are the same in every library."""
    random = np.random.default_rng(1)
    weights = {}
    for layer, shape, inputs, outputs in [
        ("conv1", (16, 1, 3, 3), 9, 16),
        ("conv2", (32, 16, 3, 3), 144, 32),
        ("linear", (128, 10), 128, 10),
    ]:
        weights[f"{layer}.weight"] = random.normal(0, inputs**-0.5, shape)
        weights[f"{layer}.bias"] = np.zeros(outputs)
    return {
        name: paddle.to_tensor(values, "float32", stop_gradient=False)
        for name, values in weights.items()
    }


def predict(weights: Weights, images: paddle.Tensor) -> paddle.Tensor:
    x = images
    for layer in ["conv1", "conv2"]:
        x = F.conv2d(x, weights[f"{layer}.weight"], weights[f"{layer}.bias"], padding=1)
        x = F.max_pool2d(F.relu(x), 2)
    return F.linear(x.flatten(1), weights["linear.weight"], weights["linear.bias"])


def train(weights: Weights, examples: Examples) -> Iterator[float]:
    """Gradient descent with momentum. Updates the weights and yields the loss at each step."""
    images, labels = examples
    random = np.random.default_rng(2)
    velocities = {name: paddle.zeros_like(weight) for name, weight in weights.items()}
    for _ in range(EPOCHS):
        order = paddle.to_tensor(random.permutation(len(labels)))
        for start in range(0, len(order) - BATCH + 1, BATCH):
            batch = order[start : start + BATCH]
            loss = F.cross_entropy(predict(weights, images[batch]), labels[batch])
            loss.backward()
            with paddle.no_grad():
                for name, weight in weights.items():
                    assert weight.grad is not None
                    velocities[name] = MOMENTUM * velocities[name] + weight.grad
                    weight.subtract_(LEARNING_RATE * velocities[name])
                    weight.clear_grad()
            yield float(loss)


def accuracy(weights: Weights, examples: Examples) -> float:
    images, labels = examples
    with paddle.no_grad():
        return float((predict(weights, images).argmax(1) == labels).astype("float32").mean())


def main() -> None:
    training, held_out = load_examples()
    weights = initial_weights()
    for step, loss in enumerate(train(weights, training)):
        if step % 100 == 0:
            print(f"step {step}: loss {loss:.4f}")
    print(f"held-out accuracy: {accuracy(weights, held_out):.2%}")
    if len(sys.argv) > 1:
        paddle.save(weights, sys.argv[1])


if __name__ == "__main__":
    main()
