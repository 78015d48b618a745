//! GDB's command language.
