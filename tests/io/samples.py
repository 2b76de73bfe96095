"""Small files in every format, written here by other means than sdnlab's."""

import io
import json
import struct

import laspy
import numpy as np
import openpyxl
from PIL import Image

from sdnlab.io import inspect

# A square pyramid. Its numbers are exact in float32.
POINTS = np.array([[0, 0, 0.5], [2, 0, 0.5], [2, 2, 0.5], [0, 2, 0.5], [1, 1, 1.5]])
FACES = [[0, 1, 4], [0, 3, 2, 1], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
TRIANGLES = [[0, 3, 2], [0, 2, 1], [0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]


def opened(data, suffix=".csv", **options):
    return inspect(data.encode() if isinstance(data, str) else data, name="f" + suffix, **options)


def points(data, suffix=".csv", **options):
    return opened(data, suffix, **options).cloud.points.tolist()


def lines(rows, separator=" ", before="", after=""):
    return "".join(before + separator.join(map(str, row)) + after + "\n" for row in rows)


def counted(faces):
    return [[len(face), *face] for face in faces]


def off(vertices=POINTS, faces=FACES, keyword="OFF\n", after=""):
    head = f"{keyword}{len(vertices)} {len(faces)} 0\n"
    return (head + lines(vertices, after=after) + lines(counted(faces))).encode()


def obj():
    faces = [[f"{corner + 1}/1/1" for corner in face] for face in FACES]
    return (lines(POINTS, before="v ") + "vn 0 0 1\nvt 0 0\n" + lines(faces, before="f ")).encode()


def ply(encoding, faces=FACES):
    head = (
        f"ply\nformat {encoding} 1.0\ncomment made for a test\nelement vertex 5\n"
        "property uchar red\nproperty float x\nproperty float y\nproperty double z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
        "property short material\nend_header\n"
    ).encode()
    if encoding == "ascii":
        return head + (lines(POINTS, before="9 ") + lines(counted(faces), after=" 7")).encode()
    order = ">" if "big" in encoding else "<"
    body = [struct.pack(order + "Bffd", 9, *point) for point in POINTS]
    body += [struct.pack(f"{order}B{len(face)}ih", len(face), *face, 7) for face in faces]
    return head + b"".join(body)


def stl(binary):
    corners = POINTS[TRIANGLES]
    if binary:
        facets = [struct.pack("<12fH", 0, 0, 1, *triangle.flat, 0) for triangle in corners]
        return b"solid, but binary".ljust(80) + struct.pack("<I", len(facets)) + b"".join(facets)
    facet = "facet normal 0 0 1\n outer loop\n{} endloop\nendfacet\n"
    facets = [facet.format(lines(triangle, before="  vertex ")) for triangle in corners]
    return f"solid pyramid\n{''.join(facets)}endsolid pyramid\n".encode()


def pcd(encoding):
    head = (
        "# .PCD\nVERSION .7\nFIELDS x y z hist\nSIZE 4 4 4 1\nTYPE F F F U\nCOUNT 1 1 1 4\n"
        f"WIDTH 5\nHEIGHT 1\nPOINTS 5\nDATA {encoding}\n"
    ).encode()
    if encoding == "ascii":
        return head + lines(POINTS, after=" 7 7 7 7").encode()
    if encoding == "binary":
        return head + b"".join(struct.pack("<3f", *point) + b"\7" * 4 for point in POINTS)
    x, y, z = (axis.astype("<f4").tobytes() for axis in POINTS.T)
    # LZF: literals, a short copy for z's repeats, and a long one that overlaps itself for hist.
    packed = b"\x13" + x + b"\x13" + y + b"\x03" + z[:4] + b"\x40\x03" * 3 + b"\x03" + z[-4:]
    packed += b"\x00\7" + b"\xe0\x0a\x00"
    return head + struct.pack("<II", len(packed), 80) + packed


def las(compress, vertices=POINTS, version="1.2", point_format=3):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = [0.01] * 3, vertices.min(0).round()
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = vertices.T
    return saved(lambda file: cloud.write(file, do_compress=compress))


def fcs(channels, events, dtype="<f4", version="3.1", **keywords):
    """`dtype` may give each channel its own width, as "<u2,<u4" does."""
    record = np.dtype(dtype if "," in dtype else [("", dtype)] * len(channels))
    body = np.array([tuple(event) for event in events], record).tobytes()
    text = {
        "BYTEORD": "4,3,2,1" if ">" in dtype else "1,2,3,4",
        "DATATYPE": "I" if "u" in dtype else "D" if "8" in dtype else "F",
        "MODE": "L",
        "PAR": len(channels),
        "TOT": len(events),
    }
    if version != "2.0":
        text |= {"BEGINDATA": 400, "ENDDATA": 399 + len(body)}
    for i, name in enumerate(channels, 1):
        text |= {f"P{i}N": name, f"P{i}B": 8 * record[i - 1].itemsize, f"P{i}R": 1024}
    segment = "|" + "".join(f"${name}|{value}|" for name, value in (text | keywords).items())
    offsets = (58, 57 + len(segment), 400, 399 + len(body), 0, 0)
    head = f"FCS{version}    " + "".join(f"{offset:8}" for offset in offsets) + segment
    return head.ljust(400).encode() + body


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def npy(array):
    return saved(lambda file: np.save(file, array))


def npz(**arrays):
    return saved(lambda file: np.savez_compressed(file, **arrays))


def picture(pixels, kind="PNG", **options):
    return saved(lambda file: Image.fromarray(pixels).save(file, kind, **options))


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


PYRAMIDS = {
    "table.csv": ("x,y,z\n" + lines(POINTS, ",")).encode(),
    "table.tsv": lines(POINTS, "\t").encode(),
    "wide.txt": ("X Y Z label\r\n" + lines(POINTS, after=" roof")).encode("utf-16"),
    "colours.xyz": lines(POINTS, after=" 255 0 0").encode(),
    "counted.pts": ("5\n" + lines(POINTS, after=" -1200 9 9 9")).encode(),
    "sheet.xlsx": xlsx(Sheet=[["x", "y", "z"], *POINTS.tolist()]),
    "rows.json": json.dumps(POINTS.tolist()).encode(),
    "array.npy": npy(POINTS),
    "archive.npz": npz(points=POINTS, labels=np.arange(5)),
    "text.ply": ply("ascii"),
    "little.ply": ply("binary_little_endian", TRIANGLES),
    "big.ply": ply("binary_big_endian"),
    "plain.off": off(),
    "colours.coff": off(keyword="COFF\n", after=" 255 0 0 255"),
    "textured.obj": obj(),
    "text.stl": stl(binary=False),
    "binary.STL": stl(binary=True),
    "text.pcd": pcd("ascii"),
    "binary.pcd": pcd("binary"),
    "compressed.pcd": pcd("binary_compressed"),
    "survey.las": las(compress=False),
    "survey.laz": las(compress=True),
    "layered.laz": las(compress=True, version="1.4", point_format=7),
    "floats.fcs": fcs(["FSC-A", "SSC-A", "CD3"], POINTS),
}
"""The same five points in every format that can hold them."""

BAR = np.pad(np.full((8, 2), 255, np.uint8), 4)
PICTURES = {"bar.png": picture(BAR), "bar.jpg": picture(BAR, "JPEG")}
