"""The two shape networks, their teacher, and how each is fitted to the crops."""

import timm
from tqdm import trange
from transformers import AutoModel

from uav_detect.ground.classification.shape_classifier import CROP_SIDE
from uav_detect.tracking.verification.model import CLASSES
from uav_detect.training.networks import build_conv_stack, nn, torch

OUTPUT_COUNT = len(CLASSES) + 1  # the background is last

_INPUT_SCALE = 1 / 40
# (kernel size, stride, channels), which end at 3x3.
_LAYERS = ((4, 2, 16), (3, 2, 32), (3, 1, 32), (3, 2, 64), (3, 1, 64), (3, 2, 64))
_HIDDEN_WIDTH = 96
_BACKBONE_NAME, _BACKBONE_WIDTH, _HEAD_WIDTH = "mobilenetv4_conv_small.e2400_r224_in1k", 128, 384
_TEACHER_NAME, _TEACHER_SIDE = "facebook/dinov2-small", 126  # 9x9 of its patches
_TEACHER_HEAD_GAIN = 4  # the new head must learn faster than the backbone
_WARP_STD, _TONE_STD = 0.05, 0.12
_LABEL_SMOOTHING, _WEIGHT_DECAY = 0.005, 0.05
_PREDICTION_BATCH_SIZE = 2048


class CoarseNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            build_conv_stack(1, _LAYERS),
            nn.Flatten(),
            nn.Linear(9 * _LAYERS[-1][2], _HIDDEN_WIDTH),
            nn.BatchNorm1d(_HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, OUTPUT_COUNT),
        )

    def forward(self, crops):
        images = crops[:, None].float() * _INPUT_SCALE
        if self.training:  # on the fine crops
            images = nn.functional.adaptive_avg_pool2d(images, CROP_SIDE)
        return self.layers(images)


class FineNetwork(nn.Module):
    """A MobileNetV4 that starts from ImageNet weights, with a smaller head."""

    def __init__(self):
        super().__init__()
        backbone = timm.create_model(_BACKBONE_NAME, pretrained=True, in_chans=1)
        self.layers = nn.Sequential(
            backbone.conv_stem,
            backbone.bn1,
            *backbone.blocks[:4],
            build_conv_stack(_BACKBONE_WIDTH, [(1, 1, _HEAD_WIDTH)]),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(_HEAD_WIDTH, OUTPUT_COUNT),
        )

    def forward(self, crops):
        return self.layers(crops[:, None].float() * _INPUT_SCALE)


class TeacherNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = AutoModel.from_pretrained(_TEACHER_NAME).float()
        self.head = nn.Linear(2 * self.backbone.config.hidden_size, OUTPUT_COUNT)

    def forward(self, crops):
        images = nn.functional.interpolate(crops[:, None].float(), _TEACHER_SIDE, mode="bilinear")
        tokens = self.backbone(_INPUT_SCALE * images.expand(-1, 3, -1, -1)).last_hidden_state
        return _TEACHER_HEAD_GAIN * self.head(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


def augment_crops(crops):
    """Return float crops, mirrored, slightly deformed and with other tone curves."""
    count, device = len(crops), crops.device
    noise = torch.randn(count, 2, 3, device=device)
    transforms = torch.eye(2, 3, device=device) + _WARP_STD * noise
    transforms[::2, 0] *= -1
    crops = crops[:, None].float()
    grid = nn.functional.affine_grid(transforms, crops.shape, align_corners=False)
    warped = nn.functional.grid_sample(crops, grid, "bicubic", "border", align_corners=False)
    curvatures, gains = _TONE_STD * torch.randn(2, count, 1, 1, 1, device=device)
    warped = warped * (1 + gains) + curvatures * warped.square() / 128
    return (warped - warped.mean((2, 3), keepdim=True))[:, 0]


def compute_logits(network, crops):
    with torch.autocast(crops.device.type, torch.bfloat16, enabled=crops.is_cuda):
        return network(crops).float()


def compute_batch_loss(network, crops, targets, batch_size):
    """`targets` holds class indices or class probabilities."""
    rows = torch.randint(len(crops), (batch_size,), device=crops.device)
    logits = compute_logits(network, augment_crops(crops[rows]))
    return nn.functional.cross_entropy(logits, targets[rows], label_smoothing=_LABEL_SMOOTHING)


def fine_tune_network(network, compute_loss, step_count, learning_rate):
    """Train with AdamW, which keeps more of the pretrained features than Muon."""
    network.train()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, step_count, pct_start=0.1
    )
    for _ in trange(step_count, disable=None):
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()
        schedule.step()
    network.eval()


@torch.no_grad()
def predict_probabilities(network, crops):
    return torch.cat(
        [compute_logits(network, batch).softmax(1) for batch in crops.split(_PREDICTION_BATCH_SIZE)]
    )
