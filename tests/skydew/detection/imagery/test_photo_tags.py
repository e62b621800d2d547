"""What each maker's tags say of a photo."""

import math
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from skydew.detection.imagery import remote
from skydew.detection.imagery.reading import open_image
from skydew.errors import SkydewError
from studies.simulated_flight import LATITUDE, LONGITUDE, save_photo
from tests.file_server import FileServer
from tests.pictures import pixels_of

SKYDIO = """><drone-skydio:VehicleOrientationNED drone-skydio:Pitch="5" drone-skydio:Yaw="7"/>
<drone-skydio:CameraOrientationNED rdf:parseType="Resource"><drone-skydio:Roll>0</drone-skydio:Roll>
<drone-skydio:Pitch>-80</drone-skydio:Pitch><drone-skydio:Yaw>30</drone-skydio:Yaw></drone-skydio:CameraOrientationNED"""
PARROT = """><Camera:AboveGroundAltitude>101/2</Camera:AboveGroundAltitude>
<drone-parrot:CameraPitchDegree>-80</drone-parrot:CameraPitchDegree>
<drone-parrot:CameraYawDegree>30</drone-parrot:CameraYawDegree><a"""


def gimbal(yaw, pitch, roll=0, prefix="drone-dji"):
    angles = {"Yaw": yaw, "Pitch": pitch, "Roll": roll}
    return " ".join(f'{prefix}:Gimbal{axis}Degree="{angle:+.2f}"' for axis, angle in angles.items())


def tags_of(tmp_path, xmp, size=(400, 300), exposure=None, place=(0, 0)):
    save_photo(path := tmp_path / "photo.jpg", np.zeros((*size[::-1], 3), np.uint8), place, xmp, exposure)
    with open_image(path) as image:
        return image.source.photo


@pytest.mark.parametrize(
    ("xmp", "height", "yaw", "pitch"),
    [
        (f'drone-dji:RelativeAltitude="+50.50" {gimbal(30, -80)}', 50.5, 30, 10),
        (f'drone-dji:RelativeAltitude="+50.50" {gimbal(-150, -90, 180)}', 50.5, 30, 0),
        (f'drone-dji:RelativeAltitude="-4.00" {gimbal(30, -90)}', None, 30, 0),
        (f'drone-dji:RelativeAltitude="50.5" drone-dji:FlightYawDegree="30" {gimbal(0, 0)}', 50.5, 30, None),
        (f"drone:RelativeAltitude='50.5' {gimbal(30, -80, prefix='drone')}", 50.5, 30, 10),
        ('Camera:Yaw="30" Camera:Pitch="10" Camera:Roll="0"', None, 30, 10),
        (PARROT, 50.5, 30, 10),
        (SKYDIO, None, 30, 10),
        ('drone-dji:RelativeAltitude="1/0" drone-dji:GimbalPitchDegree="1e999"', None, None, None),
    ],
    ids=["DJI", "rolled over", "below take-off", "blank gimbal", "Autel", "senseFly", "Parrot", "Skydio", "nonsense"],
)
def test_makers_write_the_same_pose_in_their_own_ways(tmp_path, xmp, height, yaw, pitch):
    tags = tags_of(tmp_path, xmp)
    assert tags.position == pytest.approx((LONGITUDE, LATITUDE))
    assert tags.height == height
    assert tags.yaw == (yaw and pytest.approx(math.radians(yaw)))
    assert tags.tilt == (None if pitch is None else pytest.approx((math.radians(pitch), 0), abs=1e-9))


SENSOR = {Base.FocalLength: 8.8, Base.FocalPlaneXResolution: 33.0, Base.FocalPlaneResolutionUnit: 4}


@pytest.mark.parametrize(
    ("size", "xmp", "exposure", "focal"),
    [
        ((360, 240), "", {}, 240),
        ((400, 300), "", {}, 277.35),
        ((400, 225), "", {}, 277.35),
        ((400, 300), 'drone-dji:CalibratedFocalLength="290"', {}, 290),
        ((400, 300), 'drone-dji:CalibratedFocalLength="2900"', {}, 277.35),
        ((200, 200), "", {Base.ExifImageWidth: 400, Base.ExifImageHeight: 300}, 277.35),
        ((400, 300), "", SENSOR | {Base.FocalLengthIn35mmFilm: 0}, 290.4),
        ((200, 150), "", SENSOR | {Base.ExifImageWidth: 400, Base.ExifImageHeight: 300}, 145.2),
        ((400, 300), "", {Base.DigitalZoomRatio: 2.0}, None),
    ],
    ids=["3:2", "4:3", "16:9", "calibrated", "resized", "cropped", "sensor", "sensor resized", "zoomed"],
)
def test_the_focal_length_is_in_the_photos_own_pixels(tmp_path, size, xmp, exposure, focal):
    assert tags_of(tmp_path, xmp, size, exposure).focal == pytest.approx(focal, abs=0.01)


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
def test_a_phones_snapshot_has_a_position_and_no_pose(tmp_path, suffix):
    exif = Image.Exif()
    position = {GPS.GPSLatitude: (10.0, 30.0, 0.0), GPS.GPSLatitudeRef: "S", GPS.GPSLongitude: (20.0, 0.0, 36.0)}
    exif[IFD.GPSInfo] = position | {GPS.GPSAltitude: 120.0, GPS.GPSImgDirection: 45.0}
    Image.new("RGB", (40, 30)).save(path := tmp_path / f"snapshot.{suffix}", exif=exif.tobytes())
    with open_image(path) as image:
        tags = image.source.photo
    assert (tags.position, tags.height, tags.yaw, tags.tilt) == (pytest.approx((20.01, -10.5)), None, None, None)


def test_a_photo_that_is_turned_for_display_has_the_yaw_of_its_new_top(tmp_path):
    tags_of(tmp_path, gimbal(30, -90))
    with Image.open(tmp_path / "photo.jpg") as photo:
        (exif := photo.getexif())[Base.Orientation] = 6  # Its left side becomes its top.
        photo.save(tmp_path / "turned.jpg", exif=exif, xmp=photo.info["xmp"])
    with open_image(tmp_path / "turned.jpg") as image:
        assert math.degrees(image.source.photo.yaw) == pytest.approx(-60)


def test_a_jpeg_may_have_xmp_and_no_exif(tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "photo.jpg", xmp=b'<a drone-dji:RelativeAltitude="+50.50"/>')
    with open_image(tmp_path / "photo.jpg") as image:
        assert image.source.photo.height == 50.5


@pytest.mark.slow
def test_a_tiff_at_a_url_has_the_tags_and_the_orientation_that_it_has_on_a_disk(tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    exif[IFD.GPSInfo] = {GPS.GPSLatitude: (10.0, 30.0, 0.0), GPS.GPSLongitude: (20.0, 0.0, 36.0)}
    pixels = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.tif", exif=exif.tobytes())
    with FileServer(tmp_path) as server:
        url = f"{server.url}/photo.tif"
        with open_image(url) as image:
            assert image.source.photo.position == pytest.approx((20.01, 10.5))
        assert np.array_equal(pixels_of(url).pixels, np.rot90(pixels, -1))
        # GDAL's own requests do not go this way.
        monkeypatch.setattr(remote, "open_url", mock.Mock(side_effect=ConnectionResetError))
        monkeypatch.setattr(remote, "_PAUSE_SECONDS", 0)
        with pytest.raises(SkydewError, match="could not read"):
            open_image(url)
