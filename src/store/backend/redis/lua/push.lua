-- Raises numbers in meta, and adds an element to the inbox.
-- KEYS: meta, inbox
-- ARGV: token, the element or '', then for each number: its field, the least it may be, its new value
-- Reply: the bytes in the inbox; or the error BADTOKEN or BEHIND
if token_changed() then return redis.error_reply('BADTOKEN token') end
local raised = {}
for i = 3, #ARGV, 3 do
  local saved = tonumber(call('HGET', KEYS[1], ARGV[i]))
  if saved and saved < tonumber(ARGV[i + 1]) then return redis.error_reply('BEHIND offset') end
  if not saved or saved < tonumber(ARGV[i + 2]) then
    raised[#raised + 1], raised[#raised + 2] = ARGV[i], ARGV[i + 2]
  end
end
each('HSET', KEYS[1], raised, 1, #raised)
if ARGV[2] ~= '' then call('RPUSH', KEYS[2], ARGV[2]) end
return call('HINCRBY', KEYS[1], 'inbox', #ARGV[2])
