//! NVIDIA hardware and its core files as a device.
