import pytest

from tools.demo import write_crops
from tools.models import pretrained


@pytest.fixture(scope="session")
def crops(tmp_path_factory):
    folder = write_crops(tmp_path_factory.mktemp("crops"))
    for path in set(folder.iterdir()) - set(folder.glob("*-0.jpg")):
        path.unlink()
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch, crops):
    """A new working folder with a pretrained ResNet-18 and some photographs."""
    (tmp_path / "model.onnx").symlink_to(pretrained("resnet18.a1_in1k"))
    (tmp_path / "photos").symlink_to(crops)
    monkeypatch.chdir(tmp_path)
    return tmp_path
