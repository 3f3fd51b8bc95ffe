#include "conformance/suite/covering.h"

#include <algorithm>
#include <tuple>

#include "conformance/model/elements.h"

namespace osc::conformance {
namespace {

// The tuples of values on some axes, and which of them are in a chosen point.
struct Goal {
  std::vector<size_t> axes;
  std::vector<bool> met = {};
};

std::vector<Goal> GoalsOf(const Space& space) {
  std::vector<Goal> goals;
  goals.reserve(space.combinations.size());
  for (const std::vector<size_t>& axes : space.combinations) goals.push_back({axes});
  for (size_t a = 0; a < space.sizes.size(); ++a) {
    for (size_t b = a + 1; b < space.sizes.size(); ++b) goals.push_back({{a, b}});
  }
  if (space.sizes.size() == 1) goals.push_back({{0}});
  return goals;
}

double CountTuples(const Space& space, const Goal& goal) {
  double count = 1;
  for (const size_t axis : goal.axes) count *= space.sizes[axis];
  return count;
}

class Coverer {
 public:
  explicit Coverer(const Space& space) : space_(space), goals_(GoalsOf(space)) {
    for (Goal& goal : goals_) goal.met.resize(static_cast<size_t>(CountTuples(space, goal)));
    std::stable_sort(goals_.begin(), goals_.end(),
                     [](const Goal& a, const Goal& b) { return a.met.size() > b.met.size(); });
  }

  std::vector<Point> Run() {
    std::vector<Point> points;
    for (const Goal& goal : goals_) {
      for (size_t tuple = 0; tuple < goal.met.size(); ++tuple) {
        if (goal.met[tuple]) continue;
        Point point(space_.sizes.size(), kUnset);
        size_t rest = tuple;
        for (auto axis = goal.axes.rbegin(); axis != goal.axes.rend(); ++axis) {
          const auto size = static_cast<size_t>(space_.sizes[*axis]);
          point[*axis] = static_cast<int>(rest % size);
          rest /= size;
        }
        if (!Complete(point)) continue;
        for (Goal& each : goals_) each.met[TupleOf(each, point)] = true;
        points.push_back(point);
      }
    }
    return points;
  }

 private:
  static constexpr size_t kIncomplete = SIZE_MAX;

  size_t TupleOf(const Goal& goal, const Point& point) const {
    size_t tuple = 0;
    for (const size_t axis : goal.axes) {
      if (point[axis] == kUnset) return kIncomplete;
      tuple = tuple * static_cast<size_t>(space_.sizes[axis]) + static_cast<size_t>(point[axis]);
    }
    return tuple;
  }

  // The values allowed on the axis, those that meet the most goals first.
  std::vector<int> Choices(Point point, size_t axis) {
    std::vector<std::tuple<int, uint64_t, int>> ranked;
    for (point[axis] = 0; point[axis] < space_.sizes[axis]; ++point[axis]) {
      if (!space_.allows(point)) continue;
      int gain = 0;
      for (const Goal& goal : goals_) {
        const size_t tuple = TupleOf(goal, point);
        if (tuple != kIncomplete && !goal.met[tuple]) ++gain;
      }
      ranked.emplace_back(-gain, Scramble(++draws_), point[axis]);
    }
    std::sort(ranked.begin(), ranked.end());
    std::vector<int> choices;
    choices.reserve(ranked.size());
    for (const auto& entry : ranked) choices.push_back(std::get<2>(entry));
    return choices;
  }

  bool HasChoice(Point point, size_t axis) const {
    for (point[axis] = 0; point[axis] < space_.sizes[axis]; ++point[axis]) {
      if (space_.allows(point)) return true;
    }
    return false;
  }

  bool Complete(Point& point) {
    size_t next = point.size();
    for (size_t axis = point.size(); axis-- > 0;) {
      if (point[axis] != kUnset) continue;
      if (!HasChoice(point, axis)) return false;
      next = axis;
    }
    if (next == point.size()) return space_.allows(point);
    for (const int value : Choices(point, next)) {
      point[next] = value;
      if (Complete(point)) return true;
    }
    point[next] = kUnset;
    return false;
  }

  const Space& space_;
  std::vector<Goal> goals_;
  uint64_t draws_ = 0;
};

}  // namespace

double CountTuples(const Space& space) {
  double count = 0;
  for (const Goal& goal : GoalsOf(space)) count += CountTuples(space, goal);
  return count;
}

std::vector<Point> Cover(const Space& space) { return Coverer(space).Run(); }

}  // namespace osc::conformance
