import zipfile

from addon.japanese import provide


def test_it_is_installed_once_and_goes_with_its_option(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    wheel, pins = tmp_path / "kana-1-py3-none-any.whl", tmp_path / "pins.txt"
    pins.write_text(str(wheel))
    assert provide(tmp_path, wanted=True, pins=pins) is None
    assert "could not be installed" in caplog.text

    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("kana.py", "")
        files.writestr("kana-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: kana\nVersion: 1")
        files.writestr("kana-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        files.writestr("kana-1.dist-info/RECORD", "")
    folder = provide(tmp_path, wanted=True, pins=pins)
    wheel.unlink()
    assert provide(tmp_path, wanted=True, pins=pins) == folder
    assert (folder / "kana.py").exists()
    assert provide(tmp_path, wanted=False, pins=pins) is None
    assert not folder.exists()
