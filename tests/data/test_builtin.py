import gzip
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from torch.testing import assert_close

from sdnlab import InputError, InputWarning, Measure
from sdnlab.data import open_dataset
from sdnlab.data.augment import Augmentation
from sdnlab.data.builtin import mnist, modelnet
from sdnlab.data.clouds import Clouds


def idx(array):
    return np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes() + array.tobytes()


@pytest.fixture
def mnist_folder(tmp_path):
    images = np.zeros((24, 28, 28), np.uint8)
    images[:, 0, 3], images[:, 20, 9], images[:, 5, 5] = 128, 255, 127
    (folder := tmp_path / "mnist").mkdir()
    for prefix in ("train", "t10k"):
        for name, array in (
            ("images-idx3", images),
            ("labels-idx1", np.arange(24, dtype="u1") % 10),
        ):
            (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(gzip.compress(idx(array)))
    return folder


@pytest.mark.parametrize("unpacked", [False, True])
def test_a_digit_is_its_pixels_above_a_half_with_y_up(mnist_folder, unpacked):
    for file in list(mnist_folder.iterdir()) * unpacked:
        file.with_name(file.stem.replace("-idx", ".idx")).write_bytes(
            gzip.decompress(file.read_bytes())
        )
        file.unlink()
    data = open_dataset(mnist_folder)
    assert (len(data.train), len(data.validation), len(data.test)) == (22, 2, 24)
    assert data.test[5].points.tolist() == [[9, 7], [3, 27]]
    assert data.test[5].weights.tolist() == [0.5, 0.5]


def test_a_missing_or_cut_idx_file_is_named(mnist_folder):
    file = mnist_folder / "t10k-images-idx3-ubyte.gz"
    file.write_bytes(gzip.decompress(file.read_bytes())[:-1])
    with pytest.raises(InputError, match=r"t10k-images.*damaged"):
        open_dataset(mnist_folder)
    file.unlink()
    with pytest.raises(InputError, match="lacks t10k-images"):
        open_dataset(mnist_folder)


@pytest.fixture
def mirror(mnist_folder, monkeypatch):
    sums = {
        f.name: hashlib.sha256(gzip.decompress(f.read_bytes())).hexdigest()
        for f in mnist_folder.iterdir()
    }
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mnist_folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setattr(mnist, "MIRRORS", (address + "absent/", address))
    monkeypatch.setattr(mnist, "CHECKSUMS", sums)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield mnist_folder
    server.shutdown()
    server.server_close()


def test_mnist_is_downloaded_once(mirror):
    assert len(open_dataset(None).test) == 24
    for file in mirror.iterdir():
        file.unlink()
    assert len(open_dataset(None).test) == 24


def test_downloads_that_race_all_finish(mirror):
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(lambda _: mnist.fetch_mnist(), range(4)))
    assert {f.name: f.read_bytes() for f in folder.iterdir()} == {
        f.name: f.read_bytes() for f in mirror.iterdir()
    }


@pytest.mark.parametrize(
    ("content", "cause"), [(gzip.compress(b"other"), "checksum"), (None, "404")]
)
def test_a_failed_download_says_which_files_to_put_where(mirror, tmp_path, content, cause):
    file = mirror / "t10k-labels-idx1-ubyte.gz"
    file.write_bytes(content) if content else file.unlink()
    with pytest.raises(InputError, match=f"{cause}.*{file.name}") as error:
        open_dataset(None)
    assert str(tmp_path / "cache") in str(error.value)
    assert not (tmp_path / "cache/mnist" / file.name).exists()


def test_the_bundled_digits_are_mnists(shared):
    real = open_dataset(shared / "data/mnist")
    assert (len(real.train), len(real.validation), len(real.test)) == (55_000, 5000, 10_000)
    bundled = mnist.bundled_digits()
    assert np.array_equal(bundled.labels, real.test.labels[: mnist.BUNDLED])
    assert sorted(bundled[2999].points.tolist()) == sorted(real.test[2999].points.tolist())
    for name, checksum in mnist.CHECKSUMS.items():
        content = gzip.decompress((shared / "data/mnist" / name).read_bytes())
        assert hashlib.sha256(content).hexdigest() == checksum


def test_no_writer_is_in_two_splits(tmp_path):
    writer = np.arange(10).repeat(2)
    strokes = {"points": np.tile([[0, 0], [0, 9]], (20, 1)), "stroke": np.zeros(40)}
    np.savez(
        tmp_path / "pen.npz", offsets=np.arange(21) * 2, labels=writer, writer=writer, **strokes
    )
    data = open_dataset(tmp_path / "pen.npz", augment=True)
    assert [set(part.labels) for part in (data.train, data.validation, data.test)] == [
        set(range(6)),
        {6, 7},
        {8, 9},
    ]
    assert (len(data.train), len(data.test)) == (36, 4)


@pytest.fixture
def modelnet_folder(tmp_path):
    """Two triangles with areas 1 and 9, at heights 0 and 10."""
    mesh = "OFF6 2 0\n0 0 0\n2 0 0\n0 1 0\n0 0 10\n6 0 10\n0 3 10\n3 0 1 2\n3 3 4 5\n"
    for name in ("cup/train/a", "cup/train/b", "cup/test/c", "bed/train/d", "bed/test/e"):
        (file := tmp_path / "ModelNet" / f"{name}.off").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(mesh)
    (tmp_path / "ModelNet/bed/train/broken.off").write_text("OFF\n5")
    return tmp_path / "ModelNet"


def test_meshes_are_sampled_by_area_once(modelnet_folder, monkeypatch):
    with pytest.warns(InputWarning, match=r"broken\.off: skipped"):
        data = open_dataset(modelnet_folder)
    assert data.classes == ("bed", "cup")
    assert (len(data.train), len(data.validation), data.test.labels.tolist()) == (2, 1, [0, 1])
    assert (data.test[0].points[:, 2] > 0).double().mean() == pytest.approx(0.9, abs=0.03)
    monkeypatch.setattr(modelnet, "Samples", lambda *_: pytest.fail("the cache was not used"))
    assert np.array_equal(open_dataset(modelnet_folder).test.points, data.test.points)


def test_farthest_points_are_spread(modelnet_folder):
    gaps = [
        pdist(open_dataset(modelnet_folder, farthest=f).test[0].points).min() for f in (False, True)
    ]
    assert gaps[1] > 5 * gaps[0]
    assert modelnet.farthest_points(np.array([[0.0], [1], [9], [5]]), 3).ravel().tolist() == [
        0,
        9,
        5,
    ]


def test_folders_match_columns_by_name_and_skip_bad_files(tmp_path, recwarn):
    files = {
        "a/0": "u,v,w\n1,2,3",
        "a/1": "u,v\n1,2",
        "a/2": "v,u\n2,1",
        "b/3": "u,v\n1,2",
        "b/4": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.csv").write_text(text)
    assert open_dataset(tmp_path).split("all").points.tolist() == [[1, 2]] * 3
    assert sum("skipped" in str(each.message) for each in recwarn) == 2


@pytest.mark.parametrize("name", ["absent", "empty", "text.npz", "array.npy", "objects.npz"])
def test_what_is_no_data_set_is_refused(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.npz").write_text("hello")
    np.save(tmp_path / "array.npy", np.ones(3))
    np.savez(tmp_path / "objects.npz", **dict.fromkeys(modelnet.ARRAYS, np.array([None])))
    with pytest.raises(InputError, match=name):
        open_dataset(tmp_path / name)


def test_samples_are_unbiased_and_small_clouds_come_whole():
    large, small = (
        Measure(torch.randn(40, 2), torch.rand(40) ** 3),
        Measure(torch.randn(3, 2), [1, 2, 3]),
    )
    batch = Clouds.pack([small, large], [0, 1]).sample(
        np.array([0] + [1] * 4000), 8, np.random.default_rng(0)
    )
    assert batch.size == 8
    assert_close(batch.mean()[0], small.mean())
    assert_close(batch.mean()[1:].mean(0), large.mean(), atol=0.015, rtol=0)


def test_turns_and_mirrors_keep_distances_and_heights():
    cloud = Measure(torch.randn(4, 20, 3))
    moved = Augmentation(turn=30, quarter_turns=0.5, mirror=True)(cloud, np.random.default_rng(0))
    assert_close(torch.pdist(moved.points[2]), torch.pdist(cloud.points[2]))
    assert_close(moved.points[..., 2], cloud.points[..., 2])
    assert (moved.points - cloud.points).abs().max() > 0.5
