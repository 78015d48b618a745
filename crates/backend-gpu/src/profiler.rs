//! CUPTI, NVIDIA's interface for profilers. A driver that it has been put into admits no debugger,
//! and hangs if it tries to write a core.

use backend::Object;

/// The functions with which a profiler begins. Programs load the library long before.
const BEGINNINGS: [&str; 3] = ["cuptiSubscribe", "cuptiSubscribe_v2", "cuptiActivityEnable"];

/// The addresses of those functions, if the object is CUPTI.
pub fn beginnings(object: &Object) -> impl Iterator<Item = u64> {
    let is_cupti = object.image.name().contains("/libcupti");
    let names = BEGINNINGS.into_iter().filter(move |_| is_cupti);
    names.filter_map(|name| Some(object.image.symbol(name)?.address))
}
