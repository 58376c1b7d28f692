// Ends each pass by handing on the submission's serial number.

@group(0) @binding(0) var<storage, read> before: u32;
@group(0) @binding(1) var<storage, read_write> after: u32;

@compute @workgroup_size(1)
fn main() {
    after = before;
}
