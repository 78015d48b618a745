//! A Python script that reads two variables in every frame of a deep stack, beside GDB.

use anyhow::Result;

use super::{Bench, Measurement};

const DEPTHS: [u64; 2] = [500, 5_000];

const WALK: &str = "python frames = [gdb.newest_frame()]; \
                    frames.extend(iter(lambda: frames[-1].older(), None)); \
                    print('sum', sum(int(it.read_var('depth')) + int(it.read_var('size')) \
                    for it in frames if it.name() == 'descend'))";

pub fn measure(bench: &Bench) -> Result<Vec<Measurement>> {
    let program = testkit::try_built("mi_session")?.join("session");
    let line = testkit::try_line_of(&testkit::source("mi_session/session.cpp"), "bottom")?;
    let mut all = Vec::new();
    for depth in DEPTHS {
        let commands = [
            &format!("break session.cpp:{line}"),
            &format!("run {depth}"),
            WALK,
        ];
        let expected = format!("sum {}\n", 3 * depth * (depth + 1) / 2);
        let name = format!("{depth} frames");
        all.extend(bench.beside_gdb(&name, &program, &commands, &expected, 0.5)?);
    }
    Ok(all)
}
