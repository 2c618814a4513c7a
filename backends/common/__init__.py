"""Framework-independent helpers for both backends' engines. No tensors and no equations."""
