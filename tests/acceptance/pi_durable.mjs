// pi-durable behind a pipe: node pi_durable.mjs MODEL_URL DATABASE WORKSPACE.
// Each line [tag] makes a conversation, and each [tag, conversation, text] runs a turn. It answers [tag, result].
import process from "node:process";
import readline from "node:readline";

import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import * as ai from "@earendil-works/pi-ai";
import { openAIResponsesApi } from "@earendil-works/pi-ai/api/openai-responses.lazy";
import * as durable from "@earendil-works/pi-durable";
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import { openNodeSqliteStorage } from "@earendil-works/pi-durable/storage/sqlite/node";
import { CodingTools } from "@earendil-works/pi-durable/tools";

const NAME = "scripted";

/** @param {string} baseUrl */
function modelsAt(baseUrl) {
  const model = {
    id: NAME,
    name: NAME,
    provider: NAME,
    api: "openai-responses",
    baseUrl,
    input: ["text"],
    reasoning: false,
    contextWindow: 10_000_000,
    maxTokens: 32_000,
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
  };
  const apiKey = { name: NAME, resolve: async () => ({ auth: { apiKey: "unused" } }) };
  const models = ai.createModels();
  models.setProvider(
    ai.createProvider({ id: NAME, api: openAIResponsesApi(), auth: { apiKey }, models: [model] }),
  );
  return models;
}

const [url, database, cwd] = process.argv.slice(2);
const parts = {
  models: modelsAt(url),
  registry: durable.createRegistry(),
  env: () => new NodeExecutionEnv({ cwd }),
};
parts.registry.install(CodingTools);
const harness = await durable.Harness.open(await openNodeSqliteStorage(database), parts, BACKGROUND_CONTEXT);
harness.resume();
const conversations = new Map();

/** @param {number} tag */
async function begin(tag) {
  const settings = { ownership: { kind: "ownerless" }, agent: { model: { provider: NAME, modelId: NAME } } };
  conversations.set(tag, await harness.createConversation(settings, BACKGROUND_CONTEXT));
  return tag;
}

/**
 * @param {number} conversation
 * @param {string} content
 */
async function run(conversation, content) {
  const turn = await conversations.get(conversation).submit({ type: "input", content }, BACKGROUND_CONTEXT);
  const ended = await turn.wait(BACKGROUND_CONTEXT);
  return ended.status;
}

readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  const [tag, conversation, text] = JSON.parse(line);
  const result = await (text === undefined ? begin(tag) : run(conversation, text));
  process.stdout.write(`${JSON.stringify([tag, result])}\n`);
});
