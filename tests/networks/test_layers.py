import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from beliefrl.networks.layers import LayerStyle, output_layer


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (lambda: output_layer(3), lambda: tf_keras.layers.Dense(3)),
        (LayerStyle().normalization, lambda: tf_keras.layers.LayerNormalization(epsilon=1e-5)),
    ],
)
def test_the_faster_layers_give_the_outputs_and_gradients_of_keras(ours, theirs):
    def results(layer):
        random = np.random.default_rng(0)
        inputs = tf.constant(random.normal(2, 3, (128, 5)), tf.float32)
        decoys = random.normal(size=layer(inputs).shape)
        layer.set_weights([random.normal(size=weight.shape) for weight in layer.weights])
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = layer(inputs)
            loss = tf.reduce_sum(outputs * decoys)
        return [outputs, *tape.gradient(loss, [inputs, *layer.weights])]

    for found, expected in zip(results(ours()), results(theirs()), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
