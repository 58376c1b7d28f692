//! Users' own models, from a model file.

mod density;
mod model_file;

pub use model_file::Model;
