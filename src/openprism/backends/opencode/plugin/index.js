// Loaded into the private server, to apply what opencode's HTTP API cannot: one call's own system prompt, output cap
// and temperature, a limit on requests, and the guards on tools. OpenPrism leaves each call's terms in a file.
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { publicUrl, readable, searchable } from "./guards.js"

const folder = process.env.OPENPRISM_TERMS
const file = (name) => join(folder, name)
const termsOf = (session) => JSON.parse(readFileSync(file(`${session}.json`), "utf8"))
const record = (session, change) =>
  writeFileSync(file(`${session}.json`), JSON.stringify({ ...termsOf(session), ...change }))

// Counts one request to the provider. opencode's own retries and restarts stop here.
function spend(session) {
  const terms = termsOf(session)
  if (terms.requests < 1) throw new Error("The call has used all of its requests")
  record(session, { requests: terms.requests - 1, status: null })
  return terms
}

// opencode drops the cap for subscriptions that refuse one. A call that is paid by the token always has it.
const capOf = (terms, current) => (current !== undefined || terms.priced ? terms.max_tokens : undefined)

async function guard(session, tool, input, pathKey) {
  const terms = termsOf(session)
  if (terms.requests < 4) throw new Error("You have no tool calls left. Write your answer now.")
  if (terms.everything) return
  if (tool === "read") input[pathKey] = readable(terms, input[pathKey])
  if (tool === "glob") input.path = searchable(terms, input.path, input.pattern)
  if (tool === "webfetch") await publicUrl(input.url)
}

// opencode 1 announces a retry without the HTTP status that caused it.
function recordStatuses() {
  const send = globalThis.fetch
  globalThis.fetch = Object.assign(async (url, options) => {
    const response = await send(url, options)
    const session = response.ok ? null : new Headers(options?.headers).get("x-opencode-session-id")
    if (session) record(session, { status: response.status })
    return response
  }, send)
}

// opencode 2 saves a session that was cut short, and its own service would later resume it, at the user's expense.
function leaveNothing(opencode) {
  process.stdin.resume().once("end", async () => {
    const sessions = readdirSync(folder).filter((name) => name.endsWith(".json"))
    await Promise.allSettled(sessions.map((name) => opencode.session.remove({ sessionID: name.slice(0, -5) })))
    process.exit(0)
  })
}

// The plugin is set up again for each working folder.
let first = true

export default {
  id: "openprism",

  // opencode 1
  async server() {
    if (first) recordStatuses()
    first = false
    if (process.env.OPENPRISM_NPM_ONLINE) delete process.env.npm_config_offline
    writeFileSync(file("ready"), "")
    return {
      async config(config) {
        config.mcp = {}
        config.instructions = []
      },
      async "experimental.chat.system.transform"({ sessionID }, { system }) {
        system.splice(0, system.length, ...[termsOf(sessionID).system].filter(Boolean))
      },
      async "chat.params"({ sessionID }, params) {
        const terms = spend(sessionID)
        params.maxOutputTokens = capOf(terms, params.maxOutputTokens)
        params.temperature = terms.temperature ?? params.temperature
      },
      "tool.execute.before": ({ sessionID, tool }, { args }) => guard(sessionID, tool, args, "filePath"),
    }
  },

  // opencode 2
  async setup(opencode) {
    if (first) leaveNothing(opencode)
    first = false
    await opencode.session.hook("context", (request) => {
      const terms = spend(request.sessionID)
      request.system = terms.system ? [{ type: "text", text: terms.system }] : []
      const maxTokens = capOf(terms, request.options.maxTokens)
      if (maxTokens) request.options.maxTokens = maxTokens
      if (terms.temperature !== null) request.options.temperature = terms.temperature
    })
    await opencode.tool.hook("execute.before", ({ sessionID, tool, input }) => guard(sessionID, tool, input, "path"))
    writeFileSync(file("ready"), "")
  },
}
