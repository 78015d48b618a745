//! GPU core files as a device.
