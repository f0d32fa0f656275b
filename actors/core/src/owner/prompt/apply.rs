use std::sync::Arc;

use super::PromptFact;
use crate::{owner::State, types::Entry};

const MAX_NOTES: usize = 32;

pub(in crate::owner) fn apply(state: &mut State, fact: &PromptFact) {
    let prompt = &mut state.prompt;
    match fact {
        PromptFact::Gathered { system_prompt } => {
            if prompt.system.as_ref().is_none_or(|earlier| {
                earlier.blob != system_prompt.blob || earlier.windows != system_prompt.windows
            }) {
                prompt.refused_tools.clear();
                prompt.accepted_system = None;
                prompt.accepted_weight = 0;
            }
            prompt.tokens = system_prompt.weight + prompt.weight;
            prompt.system = Some(system_prompt.clone());
            prompt.environment_context.clone_from(&system_prompt.environment_context);
            prompt.is_system_current = true;
            if let Some(turn) = &mut state.turn {
                turn.on_gathered();
            }
        }
        PromptFact::Noted { text } => {
            prompt.notes.drain(..prompt.notes.len().saturating_sub(MAX_NOTES));
            prompt.notes.push(text.clone());
        }
        PromptFact::Responded { entry } => {
            prompt.accepted_weight = prompt.accepted_weight.max(prompt.weight);
            prompt.accepted_system = prompt.system.as_ref().map(|system| system.blob);
            prompt.rejections = 0;
            prompt.push(entry.clone());
            if let Entry::Assistant { model, .. } = &**entry
                && !state.thread.has_worked(&model.provider)
            {
                state.thread.proven_providers.push(model.provider.clone());
            }
            if let Some(turn) = &mut state.turn {
                turn.on_responded(entry);
            }
        }
        PromptFact::Rewritten { entries } => {
            prompt.entries.clone_from(entries);
            prompt.weight = weight(entries);
            prompt.tokens = prompt.weight;
            prompt.instruction_files.clear();
            prompt.is_system_current = false;
            prompt.rejections = 0;
            if let Some(turn) = &mut state.turn {
                turn.on_rewritten(entries);
            }
        }
        PromptFact::Repaired { entries } => {
            prompt.entries.clone_from(entries);
            prompt.weight = weight(entries);
        }
        PromptFact::InstructionFileAdded { instruction_file } => {
            prompt.instruction_files.push(instruction_file.path.clone());
            prompt.notes.push(instruction_file.text.clone());
        }
        PromptFact::ToolsRefused { names } => prompt.refused_tools.extend_from_slice(names),
    }
}

fn weight(entries: &[Arc<Entry>]) -> u64 {
    entries.iter().map(|entry| entry.weight()).sum()
}
