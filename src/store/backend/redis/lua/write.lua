-- Runs plain commands, if a guarded field is as expected.
-- KEYS: meta, the guard's hash, then the key of each command
-- ARGV: token, the guard's field or '', how its value must begin ('' for no value), then for each
--   command: its name, the number of its arguments, and those
-- Reply: 1, or 0 if the guard failed; or the error BADTOKEN
if token_changed() then return redis.error_reply('BADTOKEN token') end
if ARGV[2] ~= '' then
  local value = call('HGET', KEYS[2], ARGV[2])
  if ARGV[3] == '' and value or string.sub(value or '', 1, #ARGV[3]) ~= ARGV[3] then return 0 end
end
local at = 4
for i = 3, #KEYS do
  local command, count = ARGV[at], tonumber(ARGV[at + 1])
  if count == 0 then call(command, KEYS[i]) end
  each(command, KEYS[i], ARGV, at + 2, at + 1 + count)
  at = at + 2 + count
end
return 1
