-- Sets the token or saves checkpoints, then describes the shard.
-- KEYS: meta, commands; to have them described, also outbox, timers, held, history, ids
-- ARGV: expected token ('' for none), new token or '', then for each checkpoint: field, seen, next, force
-- Reply: meta as field and value, the outbox's length, the earliest time in each queue, TIME
if (call('HGET', KEYS[1], TOKEN) or '') == ARGV[1] then
  if ARGV[2] ~= '' then call('HSET', KEYS[1], TOKEN, ARGV[2]) end
  for i = 3, #ARGV, 4 do
    local saved = call('HGET', KEYS[1], ARGV[i]) or '-1'
    if ARGV[i + 3] == '1' then
      call('HSET', KEYS[1], ARGV[i], ARGV[i + 2])
    elseif tonumber(saved) >= tonumber(ARGV[i + 1]) then
      -- Written even if it does not grow, so that the caller's WAIT covers it.
      call('HSET', KEYS[1], ARGV[i], tonumber(saved) > tonumber(ARGV[i + 2]) and saved or ARGV[i + 2])
    else
      -- This shard has lost writes, so the checkpoints that follow would claim too much as well.
      break
    end
  end
end

local function earliest(key)
  return key and call('ZRANGE', key, '0', '0', 'WITHSCORES')[2] or false
end

return {
  call('HGETALL', KEYS[1]), KEYS[3] and call('LLEN', KEYS[3]) or 0,
  { earliest(KEYS[4]), earliest(KEYS[5]), earliest(KEYS[6]), earliest(KEYS[7]), earliest(KEYS[2]) },
  call('TIME'),
}
