"""Training and inference: the shared trainer, and what a researcher would write."""

import time

import numpy as np

import harness
from harness.common.allocator import keep_freed_memory
from harness.execution.devices import find_devices, has_bfloat16
from harness.plugin import Job, Part
from harness.plugin.discovery import select
from harness.plugin.loader import load_method
from harness.plugin.space import defaults

NETWORKS = {
    "SqueezeNet": ("bayes-squeezenet", 0),
    "SQNet": ("sqnet", 0),
    "CovidNet": ("covidnet", 0),
    "EfficientNet-B0": ("fusion", 0),
    "MobileNetV2": ("fusion", 1),
    "Bayesian CNN": ("bayesian-cnn", 0),
}


def prepared(network, folder, device, size=None, precision="float32", pretrained=True):
    """A stage at its paper's size and batch, with a job on the folder's images."""
    name, index = NETWORKS[network]
    method, dataset = load_method(select(name)[0]), harness.get_data(folder)
    stage, size = method.stages()[index], size or method.input.size
    labels = np.unique([sample.label for sample in dataset.samples], return_inverse=True)[1]
    part = Part(dataset.pixels(size), labels)
    return stage, Job(
        classes=3,
        size=size,
        channels=method.input.channels,
        settings=defaults(stage.full_space()),
        device=device,
        precision=precision,
        weights=stage.weights.locate() if pretrained and stage.weights else None,
        train=part,
        val=part,
        epochs=1,
        images_per_epoch=len(part),
        report=None,
    )


def finished(device):
    if device != "cpu":
        import torch

        getattr(torch, device).synchronize()


def warmed(run):
    run()
    return run


def fastest(runs):
    """The quickest of several ways, each tried after a first step has warmed it."""

    def seconds(run):
        run(steps=1)
        began = time.perf_counter()
        run()
        return time.perf_counter() - began

    return min(runs, key=seconds)


def our_epoch(precision, **where):
    stage, job = prepared(precision=precision, pretrained=False, **where)
    learner = stage.learner(job)

    def epoch():
        for rows in job.batches(job.settings["batch_size"]):
            learner.step(rows)
        finished(job.device)

    return warmed(epoch)


def image_folder(folder, stage, job):
    from torchvision import datasets, transforms

    steps = [
        transforms.Resize((job.size, job.size)),
        transforms.ToTensor(),
        transforms.Normalize([0.45] * job.channels, [0.225] * job.channels),
    ]
    return datasets.ImageFolder(
        folder, transforms.Compose([transforms.Grayscale(), *steps] if job.channels == 1 else steps)
    )


def torch_script(stage, job, images):
    """A network, and a function that trains it for an epoch as a tutorial would."""
    import torch

    network, settings = stage.build(job).to(job.device), job.settings
    common = {"lr": settings["learning_rate"], "weight_decay": settings["l2"]}
    if "momentum" in settings:
        optimizer = torch.optim.SGD(network.parameters(), momentum=settings["momentum"], **common)
    else:
        optimizer = torch.optim.Adam(network.parameters(), **common)
    loader = torch.utils.data.DataLoader(images, settings["batch_size"], shuffle=True)

    def epoch():
        network.train()
        for inputs, labels in loader:
            logits = network(inputs.to(job.device))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels.to(job.device)).backward()
            optimizer.step()
        finished(job.device)

    return network, epoch


def eager_trainer(stage, job, mixed, compiled=False):
    """Functions that train and predict, with channels last, pixels in memory, and our optimiser
    and allocator."""
    import torch

    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    network = stage.build(job).to(job.device, memory_format=torch.channels_last)
    optimizer = stage.optimizer(network, job.settings)
    mode = "reduce-overhead" if job.device == "cuda" else None
    forward = torch.compile(network, mode=mode) if compiled else network
    pixels, labels = (torch.tensor(each, device=job.device) for each in vars(job.train).values())

    def logits(images):
        inputs = ((images[..., None] / 255 - 0.45) / 0.225).repeat(1, 1, 1, job.channels)
        with torch.autocast(job.device, torch.bfloat16, enabled=mixed):
            return forward(inputs.permute(0, 3, 1, 2)).float()

    def epoch(steps=None):
        network.train()
        batches = np.array(list(job.batches(job.settings["batch_size"])))
        for rows in torch.tensor(batches[:steps], device=job.device):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits(pixels[rows]), labels[rows]).backward()
            optimizer.step()
        finished(job.device)

    @torch.no_grad()
    def predict(images):
        network.eval()
        batches = torch.tensor(images, device=job.device).split(job.settings["batch_size"])
        return torch.cat([logits(batch) for batch in batches]).softmax(1).cpu().numpy()

    return epoch, predict


def keras_script(stage, job, folder, tuned=False, mixed=False):
    import keras

    keras.config.set_dtype_policy("mixed_bfloat16" if mixed else "float32")
    images = keras.utils.image_dataset_from_directory(
        folder,
        color_mode="grayscale",
        batch_size=job.settings["batch_size"],
        image_size=(job.size, job.size),
    )
    images = images.map(lambda inputs, labels: (inputs / 127.5 - 1, labels))
    images = images.cache().prefetch(-1) if tuned else images
    network = stage.build(job)
    network.compile(
        stage.optimizer(job.settings), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )

    def epoch(steps=None):
        network.fit(images, verbose=0)

    return epoch


def script_epoch(tuned, **where):
    (stage, job), folder = prepared(pretrained=False, **where), where["folder"]
    precisions = {False, tuned and has_bfloat16(find_devices(job.device)[0])}
    if stage.backend:
        ways = [keras_script(stage, job, folder, tuned, mixed) for mixed in precisions]
    elif tuned:
        ways = [eager_trainer(stage, job, mixed)[0] for mixed in precisions]
    else:
        ways = [torch_script(stage, job, image_folder(folder, stage, job))[1]]
    return fastest(ways) if tuned else warmed(ways[0])


def inference(ours, batch, **where):
    """64 images, in batches. The peer has channels last, and tensors normalised beforehand."""
    stage, job = prepared(pretrained=False, **where)
    pixels = np.array(job.train.inputs[:64])
    if ours:
        forward, inputs = stage.learner(job).finish().predict, pixels
    elif stage.backend:
        network, inputs = stage.build(job), pixels[..., None] / np.float32(127.5) - 1

        def forward(some):
            return np.asarray(network(some, training=False))
    else:
        import torch

        keep_freed_memory()
        network = stage.build(job).to(job.device, memory_format=torch.channels_last).eval()
        inputs = (torch.tensor(pixels)[..., None] / 127.5 - 1).repeat(1, 1, 1, job.channels)
        inputs = inputs.permute(0, 3, 1, 2)

        @torch.no_grad()
        def forward(some):
            return network(some.to(job.device)).softmax(1).cpu()

    def run():
        for start in range(0, len(inputs), batch):
            forward(inputs[start : start + batch])

    return warmed(run)


def operations(**where):
    """A training step's floating-point operations for each image: three times the forward pass."""
    stage, job = prepared(**where)
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    shape = (job.size, job.size, 1) if stage.backend else (job.channels, job.size, job.size)
    network = stage.build(job).eval()
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, *shape))
    return 3 * counter.get_total_flops()


def peaks(folder, device):
    """The operations of each network, and the best rate of a large matrix product in each type."""
    import torch

    def rate(dtype):
        left, right = torch.randn(2, 2048, 2048, device=device).to(dtype)
        as_images, as_filters = (
            left.view(8, 16, 16, 2048).permute(0, 3, 1, 2),
            right[..., None, None],
        )
        times = []
        # The same product through BLAS and through oneDNN, since either can be the faster.
        for product in [lambda: left @ right, lambda: torch.conv2d(as_images, as_filters)] * 5:
            began = time.perf_counter()
            product()
            finished(device)
            times.append(time.perf_counter() - began)
        return 2 * 2048**3 / min(times)

    names = ["float32", "bfloat16"] if has_bfloat16(find_devices(device)[0]) else ["float32"]
    return lambda: [
        {name: operations(network=name, folder=folder, device="cpu") for name in NETWORKS},
        {name: rate(getattr(torch, name)) for name in names},
    ]
