import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from gymnasium import spaces

from beliefrl import UsageError
from beliefrl.envs.spaces import read_spaces
from beliefrl.networks import FeatureNet, LayerStyle
from beliefrl.networks.encoders import make_encoder


def picture(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def built(space, hidden=(), **options):
    spec = read_spaces(space, spaces.Discrete(2))
    net = FeatureNet(spec, hidden, **options)
    return net, net([tf.ones([2, *part.shape]) for part in spec.parts])


@pytest.mark.parametrize(
    "encoder, size, weights",
    [
        ("nature", 512, 8224 + 32832 + 36928 + 7 * 7 * 64 * 512 + 512),
        ("small", 256, 4112 + 8224 + 9248 + 7 * 7 * 32 * 256 + 256),
        ("two-conv", 512, 4160 + 36928 + 39 * 39 * 64 * 512 + 512),
        ("pooled", 512, 16448 + 65600 + 36928 + 64 * 512 + 512),
    ],
)
def test_catalog_has_the_stated_layers(encoder, size, weights):
    net, output = built(picture(84, 84, 4), encoder=encoder)
    assert (output.shape[1], net.count_params(), net.has_convolutions) == (size, weights, True)


@pytest.mark.parametrize(
    "space, name",
    [
        (picture(64, 64, 3), "small"),
        (picture(3, 64, 64), "small"),
        (picture(36, 36), "small"),
        (spaces.Box(0, 1, (40, 40, 3)), "small"),
        (picture(7, 7, 3), "grid"),
        (picture(32, 32, 3), "grid"),
        (picture(3, 3), "mlp"),
        (spaces.Dict(a=picture(7, 7, 3), b=spaces.Box(0, 1, (2,)), c=picture(40, 40)), "grid + mlp + small"),
    ],
)
def test_the_space_picks_the_network(space, name):
    assert built(space)[0].describe() == name


def test_the_grid_encoder_starts_with_a_convolution():
    part = read_spaces(picture(7, 6, 2), spaces.Discrete(2)).parts[0]
    encoder, grids = make_encoder("grid", part, LayerStyle()), tf.random.normal([2, 7, 6, 2])
    encoder(grids)
    patches, dense = encoder.links[:2]
    expected = tf.nn.conv2d(grids, tf.reshape(dense.kernel, [3, 3, 2, 16]), 1, "VALID") + dense.bias
    np.testing.assert_allclose(dense(patches(grids)), tf.nn.relu(expected), atol=1e-5)


def test_a_custom_model_gets_the_parts_by_key():
    def model():
        inputs = {"a": tf_keras.Input([2]), "b": tf_keras.Input([2])}
        return tf_keras.Model(inputs, inputs["a"] - 3 * inputs["b"])

    space = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Box(0, 1, (2,)))
    np.testing.assert_array_equal(built(space, encoder=model)[1], np.full((2, 2), -2))


def test_style_reaches_the_layers():
    style = LayerStyle("tanh", "he", layer_norm=True, dropout=0.5)
    net, output = built(spaces.Box(0, 1, (100,)), [400], style=style)
    assert np.std(net.weights[0]) == pytest.approx(np.sqrt(2 / 100), rel=0.05)
    assert np.std(np.arctanh(output)) == pytest.approx(1, abs=0.01)
    dropped = net([tf.ones([2, 100])], training=True).numpy()
    assert 0.4 < (dropped == 0).mean() < 0.6
    np.testing.assert_allclose(dropped[dropped != 0], 2 * output[dropped != 0], rtol=1e-5)


@pytest.mark.parametrize(
    "space, cause", [(spaces.Box(0, 1), "needs an image"), (picture(7, 7, 3), "too small")]
)
def test_a_network_that_does_not_fit_is_refused(space, cause):
    with pytest.raises(UsageError, match=cause):
        built(space, encoder="nature")
