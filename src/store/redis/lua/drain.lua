-- Reads a hash or a sorted set of format 1 page by page, and deletes the page before.
-- KEYS: meta, the hash or sorted set
-- ARGV: token, 'hash' or 'set', the cursor, the fields or members to delete
-- Reply: the next cursor, and then fields with their values, or members; or the error BADTOKEN or
--   NOPERM
if not redis.acl_check_cmd('HSCAN', KEYS[2], '0') then return redis.error_reply('NOPERM hscan') end
if token_changed() then return redis.error_reply('BADTOKEN token') end
if ARGV[2] == 'hash' then
  each('HDEL', KEYS[2], ARGV, 4, #ARGV)
  local page = call('HSCAN', KEYS[2], ARGV[3], 'COUNT', '1000')
  table.insert(page[2], 1, page[1])
  return page[2]
end

each('ZREM', KEYS[2], ARGV, 4, #ARGV)
local reply, budget = { '0' }, 1000000
while budget > 0 and #reply < 1000 do
  local more = call('ZRANGE', KEYS[2], #reply - 1, #reply + 6)
  if not more[1] then break end
  for i = 1, #more do reply[1], reply[#reply + 1], budget = '1', more[i], budget - #more[i] end
end
return reply
