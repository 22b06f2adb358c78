"""Finding people and objects in a picture."""

from typing import Any

from lance_mmkg.models.hub import model_source
from lance_mmkg.models.loading import loading, once, quiet_transformers, torch_device
from lance_mmkg.models.picture import Picture, as_picture

DETECTOR_MODEL = "facebook/detr-resnet-50"

_LEAST_CONFIDENCE = 0.9
_SIZE = {"shortest_edge": 480, "longest_edge": 800}


def detect_objects(image: Picture) -> dict[str, float]:
    """The confidence for each COCO class that the picture shows, "person" among them."""
    processor, model = _load()
    inputs = processor(images=as_picture(image), return_tensors="pt").to(model.device)
    # Each row is one guess at an object; its last column is "nothing here".
    best = model(**inputs).logits[0].softmax(dim=-1)[:, :-1].amax(dim=0).tolist()
    return {
        model.config.id2label[label]: confidence
        for label, confidence in enumerate(best)
        if confidence >= _LEAST_CONFIDENCE
    }


@once
def _load() -> tuple[Any, Any]:
    with loading(DETECTOR_MODEL), quiet_transformers():
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        folder = model_source(DETECTOR_MODEL)
        model = AutoModelForObjectDetection.from_pretrained(folder)
        processor = AutoImageProcessor.from_pretrained(folder, size=_SIZE)
        return processor, model.requires_grad_(False).to(torch_device())
