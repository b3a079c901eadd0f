"""A script that trains a tiny network on each GPU, and prints as JSON which of them could."""

import json
import warnings

import torch


def try_device(device: str) -> dict[str, object]:
    """A GPU can be counted, yet have too old a driver or no kernels in this build of PyTorch."""
    try:
        layers = [torch.nn.Conv2d(1, 2, 3), torch.nn.Flatten(), torch.nn.Linear(8, 1)]
        output = (
            torch.nn.Sequential(*layers).to(device)(torch.ones(2, 1, 4, 4, device=device)).sum()
        )
        output.backward()
        if not output.isfinite().item():
            return {"problem": "it gave a result that is not finite."}
        if device == "mps":
            return {"name": "Apple MPS"}
        has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
        return {"name": torch.cuda.get_device_name(device), "bfloat16": has_bfloat16}
    except Exception as error:  # Drivers fail with errors of many kinds.
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        return {"problem": f"{cause or type(error).__name__}."}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        devices.append("mps")
    print(json.dumps({device: try_device(device) for device in devices}))
