"""The README's example: trains a ResNet on JPEG files, with as many loader workers as the first argument says."""

import io
import sys
import time

import torch
import torchvision
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor


def make_file() -> bytes:
    file = io.BytesIO()
    Image.effect_noise((500, 375), 40).convert("RGB").save(file, "JPEG")
    return file.getvalue()


def decode_image(data: bytes) -> torch.Tensor:
    return pil_to_tensor(Image.open(io.BytesIO(data)).resize((224, 224)))


class Photos(torch.utils.data.Dataset):
    files = [make_file() for _ in range(16)]

    def __len__(self) -> int:
        return 64 * 30

    def __getitem__(self, number: int) -> tuple[torch.Tensor, int]:
        return decode_image(self.files[number % 16]), number % 10


def main() -> None:
    model = torchvision.models.resnet50().cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    workers = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    ends = []
    for images, labels in torch.utils.data.DataLoader(Photos(), 64, num_workers=workers, pin_memory=True):
        outputs = model(images.cuda(non_blocking=True) / 255)
        torch.nn.functional.cross_entropy(outputs, labels.cuda(non_blocking=True)).backward()
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.perf_counter_ns())
    print((ends[-1] - ends[9]) // (len(ends) - 10), file=sys.stderr)


if __name__ == "__main__":
    main()
