//! `lagwalk devices`.

use lagwalk::backend::Device;
use lagwalk::gpu::Adapter;

use super::Ending;
use super::show::say;

pub fn run() -> Ending {
    say(Device::cpu());
    let adapters = Adapter::all();
    for adapter in &adapters {
        say(format_args!("gpu ({adapter}), binds {} MiB at once", adapter.binding_limit() >> 20));
    }
    say(match adapters.first() {
        None => "\nNo Vulkan, Metal or DirectX adapter was found, so fits run on the CPU.",
        Some(best) if best.is_software() => {
            "\n--device gpu takes the first adapter. auto takes the CPU, never a software driver."
        }
        Some(_) => "\n--device gpu takes the first adapter, and so does auto for a large job.",
    });
    Ending::Done
}
