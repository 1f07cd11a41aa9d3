// Instructions by which the lanes of a warp exchange registers.
#include "../Decoder.h"

using namespace tegula::sim;

static Row decodeMembers(Decoder &decoder) {
  decoder.expect("sync");
  return decoder.instruction.members.emplace(decoder.takeSource(b32));
}

static Action decodeShuffle(Decoder &decoder) {
  StringRef modeName = decoder.acceptOneOf({"up", "down", "bfly", "idx"});
  if (modeName.empty())
    failInvalid("expected a mode");
  Type type = decoder.takeType();
  auto [result, inRange] = decoder.takeDestinationPair();
  Row value = decoder.takeSource(type), offset = decoder.takeSource(),
      control = decoder.takeSource();
  decodeMembers(decoder);
  return [=, mode = modeName[0]](Warp &warp, Mask lanes) {
    Lanes values = warp[value];
    for (unsigned lane : getLanes(lanes)) {
      int self = int(lane), b = int(warp[offset][lane] & 31);
      int segment = int(warp[control][lane] >> 8 & 31), first = self & segment;
      int limit = first | (int(warp[control][lane] & 31) & ~segment);
      int from = mode == 'u'   ? self - b
                 : mode == 'd' ? self + b
                 : mode == 'b' ? self ^ b
                               : first | (b & ~segment);
      bool isValid = mode == 'u' ? from >= limit : from <= limit;
      from = isValid ? from : self;
      warp[result][lane] = lanes >> from & 1 ? values[from] : UINT64_MAX;
      warp[inRange][lane] = isValid;
    }
  };
}

static Action decodeVote(Decoder &decoder) {
  StringRef mode = decoder.acceptOneOf({"all", "any", "uni", "ballot"});
  decoder.takeType();
  Row result = decoder.takeDestination();
  Predicate predicate = decoder.takePredicate();
  Row members = decodeMembers(decoder);
  bool isBallot = mode == "ballot", onSome = mode == "any", onNone = mode == "uni";
  return [=](Warp &warp, Mask lanes) {
    Mask trueVotes = warp.test(predicate);
    for (unsigned lane : getLanes(lanes)) {
      Mask voters = lanes & warp[members][lane], votes = trueVotes & voters;
      bool isTrue = votes == voters || (votes ? onSome : onNone);
      warp[result][lane] = isBallot ? votes : isTrue;
    }
  };
}

static Action decodeRedux(Decoder &decoder) {
  Type type = decoder.takeType();
  Combiner combine =
      findCombiner(decoder.acceptOneOf({"add", "min", "max", "and", "or", "xor"}), type);
  if (!combine || type.isFloat())
    failInvalid("expected an operation on integers");
  Row result = decoder.takeDestination(), value = decoder.takeSource(),
      members = decodeMembers(decoder);
  return [=](Warp &warp, Mask lanes) {
    while (lanes) {
      Mask group = lanes & warp[members][getFirstLane(lanes)];
      uint64_t total = warp[value][getFirstLane(group)];
      for (unsigned lane : getLanes(group & (group - 1)))
        total = combine(type, total, warp[value][lane]);
      for (unsigned lane : getLanes(group))
        warp[result][lane] = total;
      lanes &= ~group;
    }
  };
}

static Action decodeMatch(Decoder &decoder) {
  decoder.expect("any");
  Type type = decoder.takeType();
  Row result = decoder.takeDestination(), value = decoder.takeSource(),
      members = decodeMembers(decoder);
  return [=](Warp &warp, Mask lanes) {
    Lanes values = warp[value];
    for (unsigned lane : getLanes(lanes)) {
      Mask matchingLanes = 0;
      for (unsigned other : getLanes(lanes & warp[members][lane]))
        matchingLanes |= Mask(type.extend(values[other]) == type.extend(values[lane])) << other;
      warp[result][lane] = matchingLanes;
    }
  };
}

static Action decodeElect(Decoder &decoder) {
  decoder.requireCapability(90);
  auto [leader, isLeader] = decoder.takeDestinationPair();
  Row members = decodeMembers(decoder);
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes)) {
      unsigned elected = getFirstLane(lanes & warp[members][lane]);
      warp[leader][lane] = elected;
      warp[isLeader][lane] = lane == elected;
    }
  };
}

Action tegula::sim::decodeCollective(Decoder &decoder) {
  StringRef name = decoder.getMnemonic();
  if (name == "shfl")
    return decodeShuffle(decoder);
  if (name == "vote")
    return decodeVote(decoder);
  if (name == "redux")
    return decodeRedux(decoder);
  if (name == "match")
    return decodeMatch(decoder);
  if (name == "elect")
    return decodeElect(decoder);
  if (name != "activemask")
    return nullptr;
  decoder.takeType();
  return [result = decoder.takeDestination()](Warp &warp, Mask lanes) {
    for (unsigned lane : getLanes(lanes))
      warp[result][lane] = lanes;
  };
}
