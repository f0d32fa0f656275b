//! Speaking to the model: the start of a prompt, and one attempt at a response.

mod commit_message;
mod diagnosis;
mod guides;
mod sampler;
mod situation;
mod system_prompt;
mod toolset;

pub(crate) use self::{
    commit_message::commit_message,
    guides::add_guides,
    sampler::{Sampler, summarise},
    system_prompt::gather,
};
