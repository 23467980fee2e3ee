"""The models and data of the PyTorch programs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

VOCABULARY = 8192
WIDTH = 2048


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        return x + F.gelu(self.linear(self.norm(x)))


def mlp(depth: int, dtype: torch.dtype = torch.bfloat16) -> nn.Sequential:
    return nn.Sequential(*(Residual() for _ in range(depth)), nn.Linear(WIDTH, 128)).to("cuda", dtype)


def convnet(width: int, layout: torch.memory_format = torch.channels_last) -> nn.Module:
    layers: list[nn.Module] = []
    widths = [3, *(width * factor for factor in (1, 1, 2, 2, 2, 4, 4))]
    for inputs, outputs in zip(widths, widths[1:]):
        stride = 1 if inputs == outputs else 2
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 128))
    return model.to("cuda", memory_format=layout)


def transformer() -> nn.Module:
    layers = (nn.TransformerEncoderLayer(1024, 8, 4096, 0.0, "gelu", batch_first=True, norm_first=True)
              for _ in range(2))
    return nn.Sequential(nn.Embedding(VOCABULARY, 1024), *layers, nn.LayerNorm(1024),
                         nn.Linear(1024, VOCABULARY)).cuda()


class Trainer:
    def __init__(self, model: nn.Module, autocast: bool = True) -> None:
        self.model, self.autocast = model, autocast
        self.optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def backward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, self.autocast):
            loss = F.cross_entropy(self.model(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        return loss.detach()

    def train(self, inputs: Tensor, labels: Tensor) -> Tensor:
        loss = self.backward(inputs, labels)
        self.optimizer.step()
        return loss


class DecoderLayer(nn.Module):
    def __init__(self, batch: int, width: int, context: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.register_buffer("cache", torch.zeros(2, batch, width // 64, context, 64))

    def forward(self, x: Tensor, position: Tensor, mask: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(x)).view(len(x), 3, -1, 1, 64).transpose(0, 1)
        self.cache.index_copy_(3, position, qkv[1:])
        x = x + self.out(F.scaled_dot_product_attention(qkv[0], self.cache[0], self.cache[1], mask).flatten(1))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Decoder(nn.Module):
    """Each call generates one token greedily. All state is in tensors, so a call can be captured in a graph."""

    def __init__(self, batch: int, width: int, depth: int, context: int) -> None:
        super().__init__()
        with torch.device("cuda"):
            self.embed, self.head = nn.Embedding(VOCABULARY, width), nn.Linear(width, VOCABULARY)
            self.layers = nn.ModuleList(DecoderLayer(batch, width, context) for _ in range(depth))
            self.tokens = torch.randint(VOCABULARY, (batch, context))
            self.position, self.places = torch.tensor([16]), torch.arange(context)
        self.bfloat16()

    @torch.no_grad()
    def forward(self) -> None:
        x = self.embed(self.tokens.index_select(1, self.position)[:, 0])
        mask = (self.places <= self.position).view(1, 1, 1, -1)
        for layer in self.layers:
            x = layer(x, self.position, mask)
        self.position.add_(1).remainder_(len(self.places))
        self.tokens.index_copy_(1, self.position, self.head(x).argmax(1, keepdim=True))


class Photos(torch.utils.data.Dataset):
    """Random crops with a flip and a change of brightness, and with noise if asked."""

    def __init__(self, noise: bool) -> None:
        self.rng, self.noise = np.random.default_rng(0), noise
        self.images = self.rng.integers(0, 256, (256, 160, 160, 3), np.uint8)

    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        top, left = index % 32, index // 32 % 32
        image = self.images[index % 256, top:top + 128, left:left + 128][:, ::-1].astype(np.float32)
        image *= 0.8 + index % 40 / 100
        if self.noise:
            image += 8 * self.rng.random(image.shape, np.float32)
        return torch.from_numpy(np.minimum(image, 255).astype(np.uint8)), index % 128


def photo_batches(workers: int, noise: bool = False) -> Iterator[Any]:
    return iter(torch.utils.data.DataLoader(Photos(noise), 128, shuffle=True, num_workers=workers, pin_memory=True))


def upload_photos(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return images.cuda(non_blocking=True).permute(0, 3, 1, 2) / 255, labels.cuda(non_blocking=True)


def token_batches() -> Tensor:
    """Pairs of inputs and labels."""
    return torch.randint(VOCABULARY, (8, 2, 40, 512)).cuda()


def features(rows: int, dtype: torch.dtype = torch.bfloat16) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, WIDTH, device="cuda", dtype=dtype), torch.randint(128, (rows,)).cuda()
