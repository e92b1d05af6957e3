"""The Lua that `store` runs in Redis. It fills in each `%(name)` when it loads them."""

# ARGV: the time to live; a bound before which only the last few entries are needed; one before which all have
# expired, or ''; then the entries.
ADD = """
local key, trimmed = KEYS[1], '%(trimmed)s'
if ARGV[3] ~= '' and redis.call('ZREMRANGEBYLEX', key, '(' .. trimmed, '(' .. ARGV[3]) > 0 then
    redis.call('ZREM', key, trimmed)
end
local size = redis.call('ZCARD', key)
local first = size >= %(kept)d and redis.call('ZRANGE', key, 0, 1)
for i = 4, #ARGV do size = size + redis.call('ZADD', key, '0', ARGV[i]) end
redis.call('EXPIRE', key, ARGV[1])
if first and first[1] == trimmed then
    size = size - redis.call('ZREMRANGEBYLEX', key, '(' .. trimmed, '(' .. first[2])
end
if size > %(kept)d then
    local unneeded = redis.call('ZLEXCOUNT', key, '-', '(' .. ARGV[2]) - %(lead)d
    local surplus = math.max(math.min(size - %(kept)d, unneeded), size - %(most)d)
    if surplus > 1 then
        redis.call('ZREMRANGEBYRANK', key, 0, surplus - 1)
        redis.call('ZADD', key, 0, trimmed)
    end
end
"""

# ARGV: the time to live, and the origin that replaces the history.
FORGET = """
redis.call('DEL', KEYS[1])
redis.call('ZADD', KEYS[1], 0, ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[1])
"""

# ARGV: two bounds, and how many more entries to give on each side of them.
READ = """
local key, since, till, reach = KEYS[1], '(' .. ARGV[1], '(' .. ARGV[2], tonumber(ARGV[3])
local first = math.max(0, redis.call('ZLEXCOUNT', key, '-', since) - reach)
return redis.call('ZRANGE', key, first, redis.call('ZLEXCOUNT', key, '-', till) + reach - 1)
"""

# ARGV: an epoch to use if there is none, and the time to live.
ATTACH = """
redis.call('HSETNX', KEYS[1], 'epoch', ARGV[1])
redis.call('HSETNX', KEYS[1], 'changes', 0)
redis.call('EXPIRE', KEYS[1], ARGV[2])
return redis.call('HGETALL', KEYS[1])
"""

# ARGV: the epoch; then each field, the value that it must still have and its new value.
# Gives 0 if a check fails.
MARK = """
if redis.call('HGET', KEYS[1], 'epoch') ~= ARGV[1] then return 0 end
for i = 2, #ARGV, 3 do
    if (redis.call('HGET', KEYS[1], ARGV[i]) or '') ~= ARGV[i + 1] then return 0 end
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2])
end
return 1
"""

# ARGV: the epoch, the time to live, the changes already seen, and the number of fields to set; then each
# field, the value that it must still have ('' for any) and its new value; then the new changes.
# Gives the hash and others' unseen changes, which are missing if too old; or nothing if a check fails.
EXCHANGE = """
local progress, changes, last = KEYS[1], KEYS[2], 4 + 3 * tonumber(ARGV[4])
if redis.call('HGET', progress, 'epoch') ~= ARGV[1] then return {} end
local unseen = tonumber(redis.call('HGET', progress, 'changes')) - tonumber(ARGV[3])
if unseen < 0 then return {} end
for i = 5, last, 3 do
    if ARGV[i + 1] ~= '' and redis.call('HGET', progress, ARGV[i]) ~= ARGV[i + 1] then return {} end
end
local news = unseen > 0 and redis.call('LRANGE', changes, -unseen, -1) or {}
for i = last + 1, #ARGV do redis.call('RPUSH', changes, ARGV[i]) end
redis.call('LTRIM', changes, -%(changes)d, -1)
redis.call('HINCRBY', progress, 'changes', #ARGV - last)
for i = 5, last, 3 do redis.call('HSET', progress, ARGV[i], ARGV[i + 2]) end
redis.call('EXPIRE', progress, ARGV[2])
redis.call('EXPIRE', changes, ARGV[2])
return {redis.call('HGETALL', progress), news, unseen - #news}
"""
