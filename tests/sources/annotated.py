"""Tiny datasets in each annotation format. Images are 40 wide and 20 high."""

import json

from PIL import Image


def picture(path, size=(40, 20), orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", size, "grey").save(path, exif=exif)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def instance(**changes):
    polygon = [[4, 2, 14, 2, 14, 10, 4, 10]]
    return {
        "id": 5,
        "image_id": 7,
        "category_id": 90,
        "bbox": [4, 2, 10, 8],
        "segmentation": polygon,
    } | changes


def coco_file(root, *annotations, **changes):
    for name in "ab":
        picture(root / f"{name}.jpg")
    document = {
        "images": [
            {"id": i, "file_name": f"{n}.jpg", "width": 40, "height": 20} for i, n in ((7, "a"), (3, "b"))
        ],
        "categories": [{"id": 90, "name": "café"}, {"id": 2, "name": "dog"}],
        "annotations": list(annotations) or [instance()],
    }
    return write(root / "a.json", json.dumps(document | changes, indent=1, ensure_ascii=False))


def voc_object(name="café", box=(5, 3, 14, 10), extra=""):
    corners = "".join(f"<{k}>{v}</{k}>" for k, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return f"<object>{extra}<name>{name}</name><bndbox>{corners}</bndbox></object>"


def voc_file(root, *objects, size=(40, 20), filename="a.jpg", prolog=""):
    picture(root / "JPEGImages/a.jpg")
    write(root / "ImageSets/Main/train.txt", "a\n")
    head = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    body = "\n".join(objects or [voc_object()])
    return write(root / "Annotations/a.xml", f"{prolog}<annotation>{head}\n{body}\n</annotation>\n")


def yolo_file(root, rows="1 0.225 0.3 0.25 0.4\n", config="train: images/train\nnames: [dog, café]\n"):
    picture(root / "images/train/a.jpg")
    write(root / "data.yaml", config)
    return write(root / "labels/train/a.txt", rows)
