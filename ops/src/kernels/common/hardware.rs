//! The multiprocessor that the families' cost models describe, which is an H100's.

/// The units that run in lockstep.
pub const PLANE: usize = 32;
/// The most units in a cube that multiplies tiles.
pub const TILE_UNITS: usize = 256;
/// The registers of 32 bits in one multiprocessor.
pub const REGISTERS: usize = 1 << 16;
