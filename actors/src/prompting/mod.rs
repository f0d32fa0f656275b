//! Speaking to the model: the start of a prompt, and one attempt at a response.

mod diagnosis;
mod guides;
mod sampler;
mod situation;
mod system_prompt;
mod toolset;

pub(crate) use self::{
    guides::add_guides,
    sampler::{Sampler, summarise},
    system_prompt::gather,
};
