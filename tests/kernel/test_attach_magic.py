"""%%ask --attach in a real kernel, through resume and replay."""

import pytest
from kernels import Kernel
from sample_files import image, pdf

ASK = "%%ask --attach 图 1.png report.pdf\nCompare these with {{img}}."
PICTURE = "import PIL.Image\nimg = PIL.Image.new('RGB', (8, 8))"


@pytest.fixture
def recorded(kernel, provider, tmp_path):
    (tmp_path / "图 1.png").write_bytes(image())
    (tmp_path / "report.pdf").write_bytes(pdf("Up"))
    provider.add("Alike.")
    kernel.ok(PICTURE)
    assert "Attached 图 1.png · 40 × 20" in kernel.ok(ASK, cell="asks").text
    kernel.save()


def test_resume_and_replay(recorded, provider, tmp_path):
    [first] = provider.requests
    assert len(first.attachments) == 3
    with Kernel(tmp_path) as fresh:
        fresh.ok(f"%load_ext nbtools\n%chat --replay saved.ipynb\n{PICTURE}")
        assert "Alike." in fresh.ok(ASK, cell="asks").text
        (tmp_path / "report.pdf").write_bytes(pdf("Down"))
        assert "the attachment report.pdf changed" in fresh.run(ASK, cell="asks").error
        (tmp_path / "report.pdf").unlink()
        assert "report.pdf cannot be attached" in fresh.run(ASK, cell="asks").error

    provider.add("Still alike.")
    with Kernel(tmp_path) as fresh:
        chosen = f"%chat other --base-url {provider.url} --protocol messages"
        fresh.ok(f"%load_ext nbtools\n{chosen} --resume saved.ipynb")
        fresh.ok("%%ask\nAnd now?")
    assert [file.data for file in provider.requests[-1].attachments] == [
        file.data for file in first.attachments
    ]
