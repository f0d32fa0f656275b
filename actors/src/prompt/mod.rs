//! Speaking to the model: the start of a prompt, and one attempt at a response.

mod commit_message;
mod diagnosis;
mod environment_context;
mod instruction_files;
mod sampler;
mod system_prompt;
mod toolset;

pub(crate) use self::{
    commit_message::commit_message,
    instruction_files::add_instruction_files,
    sampler::{Sampler, summarise},
    system_prompt::gather,
};
