import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from gymnasium import spaces
from hypothesis import example, given, settings
from hypothesis import strategies as st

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
        (picture(64, 64, 3), "patches"),
        (picture(3, 64, 64), "patches"),
        (picture(36, 36), "patches"),
        (spaces.Box(0, 1, (40, 40, 3)), "patches"),
        (picture(7, 7, 3), "grid"),
        (picture(32, 32, 3), "grid"),
        (picture(3, 3), "mlp"),
        (
            spaces.Dict(a=picture(7, 7, 3), b=spaces.Box(0, 1, (2,)), c=picture(40, 40)),
            "grid + mlp + patches",
        ),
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


@settings(max_examples=20)
@given(
    name=st.sampled_from(["grid", "patches", "small", "nature", "two-conv", "pooled"]),
    height=st.integers(36, 70),
    width=st.integers(36, 70),
    small=st.booleans(),
)
@example(name="grid", height=50, width=50, small=True)  # 20 x 20.
@example(name="small", height=38, width=64, small=False)
@example(name="grid", height=68, width=70, small=False)  # A stride of 5.
def test_every_cell_can_change_the_output(name, height, width, small):
    shape = (height - 30, width - 30, 1) if small and name == "grid" else (height, width, 1)
    part = read_spaces(picture(*shape), spaces.Discrete(2)).parts[0]
    encoder, zeros = make_encoder(name, part, LayerStyle("elu")), tf.zeros([1, *shape])
    encoder(zeros)
    if name == "pooled":  # A maximum passes a gradient to one cell only, so light each corner and edge.
        cells = [
            (row, column) for row in (0, height // 2, height - 1) for column in (0, width // 2, width - 1)
        ]
        lit = np.zeros((len(cells), *shape), np.float32)
        lit[(range(len(cells)), *zip(*cells, strict=True))] = 100
        assert np.abs(encoder(lit) - encoder(zeros)).max(axis=1).min() > 1e-3
        return
    with tf.GradientTape() as tape:
        tape.watch(zeros)
        total = tf.reduce_sum(encoder(zeros))
    assert np.all(tape.gradient(total, zeros).numpy() != 0)


def test_a_large_category_is_embedded_but_a_custom_network_gets_it_one_hot():
    spec = read_spaces(spaces.MultiDiscrete([5000, 3]), spaces.Discrete(2))
    indices = tf.constant([[4999, 2], [4999, 1]], tf.int64)
    net = FeatureNet(spec, ())
    output = net([indices]).numpy()
    assert net.describe() == "embedding" and output.shape == (2, 64)
    np.testing.assert_array_equal(output[0], net.weights[0].numpy()[[4999, 5002]].ravel())
    custom = FeatureNet(spec, (), encoder=tf_keras.layers.Flatten)([indices])
    assert np.flatnonzero(custom[1]).tolist() == [4999, 5001]
